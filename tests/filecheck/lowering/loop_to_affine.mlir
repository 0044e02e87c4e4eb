// RUN: treadle-opt %s -p 'plan-memory,convert-loop-to-affine{target="x86-64-v3"}' | filecheck %s
// RUN: treadle-opt %s -p plan-memory,convert-loop-to-affine,convert-to-llvm | filecheck %s --check-prefix=LLVM
// RUN: not treadle-opt %s -p convert-loop-to-affine 2>&1 | filecheck %s --check-prefix=UNPLANNED

// CHECK: treadle.interface = "(x: float32[N]) -> (output0: float32[N]), 0 bytes of weights"

// CHECK:      func.func @relu({{.*}}"alwaysinline"
// CHECK:        %[[NEGATIVE:.*]] = arith.cmpf ogt, %[[ZERO:.*]], %[[X:.*]] : vector<4xf32>
// CHECK-NEXT:   arith.select %[[NEGATIVE]], %[[ZERO]], %[[X]]
func.func private @relu(%x: vector<4xf32>) -> vector<4xf32> {
  %zero = loop.constant 0.0 : vector<4xf32>
  %0 = loop.max %x, %zero : vector<4xf32>
  func.return %0 : vector<4xf32>
}

// CHECK: func.func @k(%{{\d+}}: !llvm.ptr {llvm.noalias}, %{{\d+}}: !llvm.ptr {llvm.noalias}, %{{\d+}}: !llvm.ptr {llvm.noalias}, %N: index, %first_tile: index, %last_tile: index)
func.func private @k(%x: memref<?xf32>, %y: memref<?xf32>) {
  %scratch = loop.alloc 100 : memref<?xf32>
  // CHECK: %[[THRESHOLDS:.*]] = arith.constant dense<[-1, 0, 1, 2]> : vector<4xi32>
  // CHECK: affine.for %t0 = %first_tile to %last_tile {
  loop.parallel t0 < (N + 3) floordiv 4 cycles = 20 {
    // CHECK:      arith.maxsi
    // CHECK:      arith.minsi
    // CHECK:      %[[MASK:.*]] = arith.cmpi sgt, %{{.*}}, %[[THRESHOLDS]] : vector<4xi32>
    // CHECK-NEXT: %[[AT:.*]] = affine.apply affine_map<(d0) -> ((d0 * 4))> (%t0)
    // CHECK-NEXT: vector.maskedload %x[%[[AT]]], %[[MASK]]
    // CHECK-NEXT: func.call @relu
    // CHECK-NEXT: vector.maskedstore %y[%[[AT]]], %[[MASK]]
    %mask = loop.holds N - 1 - t0 * 4 - lane : vector<4xi1>
    %0 = loop.load %x[t0 * 4] with %mask : vector<4xf32>
    %1 = func.call @relu(%0) : (vector<4xf32>) -> vector<4xf32>
    loop.store %1, %y[t0 * 4] with %mask
    // CHECK-NEXT: affine.for %i0 = 0 to min affine_map<(d0) -> (25, d0)>(%t0) {
    loop.for i0 < min(25, t0) {
      loop.store %1, %scratch[i0 * 4]
      loop.yield
    }
    // A quotient of a loop's variable is no affine bound.
    // CHECK: %[[HALF:.*]] = arith.divui %t0
    // CHECK: scf.for %{{.*}} to %[[HALF]] step
    loop.for i0 < t0 floordiv 2 {
      // CHECK: memref.prefetch
      // CHECK-SAME: isWrite = false
      loop.prefetch %x[i0] level = 1
      // CHECK: memref.prefetch
      // CHECK-SAME: isWrite = true
      loop.prefetch %y[i0] level = 1 write = true
      loop.yield
    }
    loop.yield
  }
  func.return
}

// CHECK: func.func @k.thunk(%buffers: !llvm.ptr, %sizes: !llvm.ptr, %scratch: !llvm.ptr, %first_tile: i64, %last_tile: i64)
// CHECK: func.func @k.launch(
// CHECK: func.func @treadle_run(%runtime: !llvm.ptr, %args: !llvm.ptr, %sizes: !llvm.ptr) -> i32
// CHECK:   func.call @k.launch(%runtime, %sizes,
// CHECK: func.func @treadle_measure(
// CHECK:   arith.constant 448 : i64
func.func @main(%x: tensor<?xf32, #treadle.dims<N>>) -> tensor<?xf32, #treadle.dims<N>> {
  // UNPLANNED: loop_to_affine.mlir:{{\d+}}:{{\d+}}: error: loop.launch: has no offsets; run plan-memory first
  %y = loop.launch @k with %x : tensor<?xf32, #treadle.dims<N>>
  func.return %y : tensor<?xf32, #treadle.dims<N>>
}

// LLVM-NOT: affine.
// LLVM:     "llvm.intr.masked.load"
// LLVM:     sym_name = "treadle_run"
// LLVM-NOT: unrealized_conversion_cast
