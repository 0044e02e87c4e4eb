// RUN: treadle-opt %s -p unroll-loops | filecheck %s
// RUN: treadle-opt %s -p 'unroll-loops{max_ops=3}' | filecheck %s --check-prefix=BUDGET
// RUN: treadle-opt %s -p 'unroll-loops{factor=2}' | filecheck %s --check-prefix=FACTOR

// CHECK-LABEL: @tiny
// CHECK-NEXT: %[[A:.*]] = loop.load %x[0]
// CHECK-NEXT: %[[FIRST:.*]] = loop.add %start, %[[A]]
// CHECK-NEXT: %[[B:.*]] = loop.load %x[8]
// CHECK-NEXT: %[[SECOND:.*]] = loop.add %[[FIRST]], %[[B]]
// CHECK-NEXT: func.return %[[SECOND]]
// BUDGET-LABEL: @tiny
// BUDGET-NEXT: loop.for i0 < 2
func.func private @tiny(%x: memref<?xf32>, %start: f32) -> f32 {
  %sum = loop.for i0 < 2 carry(%a = %start) {
    %0 = loop.load %x[i0 * 8] : f32
    %1 = loop.add %a, %0 : f32
    loop.yield %1
  }
  func.return %sum : f32
}

// CHECK-LABEL: @long
// CHECK-NEXT: loop.for i0 < n {
// FACTOR-LABEL: @long
// FACTOR-NEXT: loop.for i0 < max(0, n) floordiv 2 {
// FACTOR-NEXT: loop.store %a, %y[i0 * 2]
// FACTOR-NEXT: loop.store %a, %y[i0 * 2 + 1]
// FACTOR: loop.for i0 < max(0, n) - (max(0, n) floordiv 2) * 2 {
// FACTOR-NEXT: loop.store %a, %y[(max(0, n) floordiv 2) * 2 + i0]
func.func private @long(%y: memref<?xf32>, %a: f32) {
  loop.for i0 < n {
    loop.store %a, %y[i0]
    loop.yield
  }
  func.return
}

// CHECK-LABEL: @outer
// CHECK-NEXT: loop.for i0 < 2 {
// CHECK-NEXT: loop.for i1 < 5 {
func.func private @outer(%y: memref<?xf32>, %a: f32) {
  loop.for i0 < 2 {
    loop.for i1 < 5 {
      loop.store %a, %y[i0 * 5 + i1]
      loop.yield
    }
    loop.yield
  }
  func.return
}
