// RUN: treadle-opt %s -p fold-ifs,remove-dead-values | filecheck %s

// CHECK-LABEL: @decided
// CHECK-NEXT: loop.for i0 < 8 {
// CHECK-NEXT: loop.store %a, %y[i0]
// CHECK-NEXT: loop.store %b, %y[i0 + 8]
// CHECK-NEXT: loop.yield
func.func private @decided(%y: memref<?xf32>, %a: f32, %b: f32) {
  loop.for i0 < 8 {
    %inside = loop.holds min(i0, 7 - i0) : i1
    %0 = loop.if %inside {
      loop.yield %a
    } else {
      loop.yield %b
    } : f32
    loop.store %0, %y[i0]
    %beyond = loop.holds i0 - 8 : i1
    %1 = loop.select %beyond, %a, %b : f32
    loop.store %1, %y[i0 + 8]
    loop.yield
  }
  func.return
}

// CHECK-LABEL: @implied
// CHECK: loop.if %large {
// CHECK-NEXT: loop.store %a, %y[0]
// CHECK-NEXT: loop.yield
func.func private @implied(%y: memref<?xf32>, %a: f32) {
  %large = loop.holds n - 8 : i1
  loop.if %large {
    %some = loop.holds n - 1 : i1
    loop.if %some {
      loop.store %a, %y[0]
      loop.yield
    } else {
      loop.yield
    }
    loop.yield
  } else {
    loop.yield
  }
  func.return
}

// CHECK-LABEL: @masks
// CHECK: loop.load %x[i0 * 8] : vector<8xf32>
// CHECK: loop.store %0, %y[i0 * 8] with %most
func.func private @masks(%x: memref<?xf32>, %y: memref<?xf32>) {
  loop.for i0 < 4 {
    %all = loop.holds 31 - i0 * 8 - lane : vector<8xi1>
    %most = loop.holds 30 - i0 * 8 - lane : vector<8xi1>
    %0 = loop.load %x[i0 * 8] with %all : vector<8xf32>
    loop.store %0, %y[i0 * 8] with %most
    loop.yield
  }
  func.return
}
