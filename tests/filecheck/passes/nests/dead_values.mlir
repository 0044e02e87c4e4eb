// RUN: treadle-opt %s -p remove-dead-values | filecheck %s

// CHECK-LABEL: @kernel
// CHECK-NEXT: loop.parallel
// CHECK-NEXT: %live = loop.load
// CHECK-NEXT: loop.prefetch
// CHECK-NEXT: loop.for i1
// CHECK-NEXT: loop.store %live
func.func private @kernel(%x: memref<?xf32>, %y: memref<?xf32>) {
  %scratch = loop.alloc 8 : memref<?xf32>
  loop.parallel t0 < 4 cycles = 1 {
    %live = loop.load %x[0] : f32
    %start = loop.load %scratch[0] : f32
    %sum = loop.for i0 < 8 carry(%a = %start) {
      %0 = loop.add %a, %live : f32
      loop.yield %0
    }
    loop.prefetch %x[64] level = 1
    loop.for i1 < 8 {
      %unused = loop.neg %live : f32
      loop.store %live, %y[t0 * 8 + i1]
      loop.yield
    }
    loop.yield
  }
  func.return
}
