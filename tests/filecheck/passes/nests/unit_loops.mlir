// RUN: treadle-opt %s -p remove-unit-loops | filecheck %s

// CHECK-LABEL: @once
// CHECK-NEXT: %[[TERM:.*]] = loop.load %x[4]
// CHECK-NEXT: %[[SUM:.*]] = loop.add %start, %[[TERM]]
// CHECK-NEXT: func.return %[[SUM]]
func.func private @once(%x: memref<?xf32>, %start: f32) -> f32 {
  %sum = loop.for i0 < 1 carry(%a = %start) {
    %0 = loop.load %x[i0 + 4] : f32
    %1 = loop.add %a, %0 : f32
    loop.yield %1
  }
  func.return %sum : f32
}

// CHECK-LABEL: @never
// CHECK-NEXT: func.return %start
func.func private @never(%start: f32) -> f32 {
  %0 = loop.for i0 < -n carry(%a = %start) {
    %1 = loop.neg %a : f32
    loop.yield %1
  }
  func.return %0 : f32
}

// A kernel keeps its single tile, and a loop that runs at most once may not run.
// CHECK-LABEL: @kept
// CHECK-NEXT: loop.parallel t0 < 1
// CHECK-NEXT: loop.for i0 < min(1, n)
func.func private @kept() {
  loop.parallel t0 < 1 cycles = 1 {
    loop.for i0 < min(n, 1) {
      loop.yield
    }
    loop.yield
  }
  func.return
}
