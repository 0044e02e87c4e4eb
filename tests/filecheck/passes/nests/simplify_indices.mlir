// RUN: treadle-opt %s -p simplify-indices | filecheck %s

// CHECK-LABEL: @loops
func.func private @loops(%x: memref<?xf32>, %y: memref<?xf32>) {
  loop.for i0 < 4 {
    // CHECK: loop.for i1 < 8 {
    loop.for i1 < min(8, 64 - i0 * 8) {
      // CHECK: loop.load %x[i0]
      %0 = loop.load %x[(i0 * 8 + i1) floordiv 8] : f32
      // CHECK: loop.store %0, %y[i1 mod 4]
      loop.store %0, %y[i1 mod 4]
      loop.yield
    }
    loop.yield
  }
  func.return
}

// CHECK-LABEL: @guards
func.func private @guards(%x: memref<?xf32>) {
  loop.for i0 < 16 {
    %low = loop.holds 7 - i0 : i1
    loop.if %low {
      // CHECK: loop.load %x[i0] :
      %0 = loop.load %x[i0 mod 8] : f32
      loop.yield
    } else {
      // CHECK: loop.load %x[i0 - 8] :
      %1 = loop.load %x[i0 mod 8] : f32
      loop.yield
    }
    loop.yield
  }
  func.return
}

// Lanes have a range. A loaded index has none, and may be negative.
// CHECK-LABEL: @own_variables
func.func private @own_variables(%x: memref<?xf32>, %k: i64) {
  // CHECK: loop.index lane : vector<8xi32>
  %0 = loop.index lane mod 8 : vector<8xi32>
  // CHECK: loop.index lane mod 8 : vector<16xi32>
  %1 = loop.index lane mod 8 : vector<16xi32>
  // CHECK: loop.load %x[max(0, v0)] with %k
  %2 = loop.load %x[max(v0, 0)] with %k : f32
  func.return
}
