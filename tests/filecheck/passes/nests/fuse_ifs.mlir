// RUN: treadle-opt %s -p fuse-ifs | filecheck %s

// CHECK-LABEL: @same_test
// CHECK-NEXT: %[[A:.*]], %[[B:.*]] = loop.if %c {
// CHECK-NEXT: %[[READ:.*]] = loop.load %x[0]
// CHECK-NEXT: %[[NEGATED:.*]] = loop.neg %[[READ]]
// CHECK-NEXT: loop.yield %[[READ]], %[[NEGATED]]
// CHECK-NEXT: } else {
// CHECK-NEXT: loop.yield %zero, %zero
// CHECK-NEXT: } : f32, f32
// CHECK-NEXT: %[[BETWEEN:.*]] = loop.abs %[[A]]
// CHECK-NEXT: func.return %[[BETWEEN]], %[[B]]
func.func private @same_test(%x: memref<?xf32>, %c: i1, %zero: f32) -> (f32, f32) {
  %a = loop.if %c {
    %0 = loop.load %x[0] : f32
    loop.yield %0
  } else {
    loop.yield %zero
  } : f32
  %between = loop.abs %a : f32
  %b = loop.if %c {
    %1 = loop.neg %a : f32
    loop.yield %1
  } else {
    loop.yield %a
  } : f32
  func.return %between, %b : f32, f32
}

// Each if depends on what precedes it: by a value, by a store, and by overwriting what was read.
// CHECK-LABEL: @held_back
// CHECK-COUNT-4: loop.if %c
func.func private @held_back(%x: memref<?xf32>, %c: i1, %zero: f32) {
  loop.if %c {
    loop.yield
  } else {
    loop.yield
  }
  %value = loop.abs %zero : f32
  %0 = loop.if %c {
    loop.yield %value
  } else {
    loop.yield %zero
  } : f32
  loop.store %0, %x[0]
  loop.if %c {
    %1 = loop.load %x[0] : f32
    loop.yield
  } else {
    loop.yield
  }
  %2 = loop.load %x[0] : f32
  loop.if %c {
    loop.store %zero, %x[0]
    loop.yield
  } else {
    loop.yield
  }
  func.return
}
