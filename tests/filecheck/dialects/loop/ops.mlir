// RUN: treadle-opt %s | filecheck %s
// RUN: treadle-opt %s | treadle-opt | filecheck %s
// RUN: treadle-opt %s --mlir-print-op-generic | treadle-opt | filecheck %s

// CHECK-LABEL: @stages(
func.func @stages(%x: tensor<?x4xf32, #treadle.dims<N>>, %rows: tensor<8xi64>, %offender: tensor<i64>) {
  // CHECK-NEXT: %y = loop.stage [i0: 8, i1: 4] vectorize = [i1] lanes = 4 unroll = [i0: 2] order = [i1, i0] tile = [i0: 4] place = tile {
  %y = loop.stage [i0: 8, i1: 4] vectorize = [i1] lanes = 4 unroll = [i0: 2] order = [i1, i0] tile = [i0: 4] place = tile {
    // CHECK-NEXT: %sum = loop.reduce add [r0: N] {
    %sum = loop.reduce add [r0: N] {
      // CHECK-NEXT: %term = loop.load %x[r0, i1] : f32
      %term = loop.load %x[r0, i1] : f32
      // CHECK-NEXT: loop.yield %term
      loop.yield %term
    // CHECK-NEXT: } : f32
    } : f32
    // CHECK-NEXT: %inside = loop.holds i0 - 1 : i1
    %inside = loop.holds i0 - 1 : i1
    // CHECK-NEXT: %chosen = loop.if %inside {
    %chosen = loop.if %inside {
      // CHECK-NEXT: %row = loop.load %rows[i0 - 1] : i64
      %row = loop.load %rows[i0 - 1] : i64
      // CHECK-NEXT: %picked = loop.load %x[v0, i1] with %row : f32
      %picked = loop.load %x[v0, i1] with %row : f32
      // CHECK-NEXT: loop.yield %picked
      loop.yield %picked
    // CHECK-NEXT: } else {
    } else {
      // CHECK-NEXT: %position = loop.index i0 + i1 : i32
      %position = loop.index i0 + i1 : i32
      // CHECK-NEXT: %number = loop.cast %position : f32
      %number = loop.cast %position : f32
      // CHECK-NEXT: loop.yield %number
      loop.yield %number
    // CHECK-NEXT: } : f32
    } : f32
    // CHECK-NEXT: loop.yield %chosen
    loop.yield %chosen
  // CHECK-NEXT: } : tensor<8x4xf32>
  } : tensor<8x4xf32>
  // CHECK-NEXT: %z = loop.launch @nests offsets = [64] with %y : tensor<8x4xf32>
  %z = loop.launch @nests offsets = [64] with %y : tensor<8x4xf32>
  // CHECK-NEXT: loop.check %offender limit = N
  loop.check %offender limit = N
  func.return
}

// CHECK-LABEL: @nests(
func.func @nests(%x: memref<?xf32>, %y: memref<?xf32>) {
  // CHECK-NEXT: %scratch = loop.alloc 64 : memref<?xf32>
  %scratch = loop.alloc 64 : memref<?xf32>
  // CHECK-NEXT: %zero = loop.constant -0.0 : vector<4xf32>
  %zero = loop.constant -0.0 : vector<4xf32>
  // CHECK-NEXT: loop.parallel t0 < N cycles = 800 {
  loop.parallel t0 < N cycles = 800 {
    // CHECK-NEXT: %total = loop.for i0 < 8 carry(%sum = %zero) {
    %total = loop.for i0 < 8 carry(%sum = %zero) {
      // CHECK-NEXT: %mask = loop.holds lane - 1 : vector<4xi1>
      %mask = loop.holds lane - 1 : vector<4xi1>
      // CHECK-NEXT: %part = loop.load %x[i0 * 4] with %mask : vector<4xf32>
      %part = loop.load %x[i0 * 4] with %mask : vector<4xf32>
      // CHECK-NEXT: loop.prefetch %x[i0 + 64] level = 2
      loop.prefetch %x[i0 + 64] level = 2
      // CHECK-NEXT: %next = loop.add %sum, %part : vector<4xf32>
      %next = loop.add %sum, %part : vector<4xf32>
      // CHECK-NEXT: loop.yield %next
      loop.yield %next
    // CHECK-NEXT: }
    }
    // CHECK-NEXT: %positions = loop.index lane * 3 : vector<4xi32>
    %positions = loop.index lane * 3 : vector<4xi32>
    // CHECK-NEXT: %gathered = loop.gather %x, %positions : vector<4xf32>
    %gathered = loop.gather %x, %positions : vector<4xf32>
    // CHECK-NEXT: %bits = loop.bitcast %total : vector<4xi32>
    %bits = loop.bitcast %total : vector<4xi32>
    // CHECK-NEXT: %mixed = loop.shuffle %total, %gathered [0, 7, -1] : vector<3xf32>
    %mixed = loop.shuffle %total, %gathered [0, 7, -1] : vector<3xf32>
    // CHECK-NEXT: %first = loop.extract %mixed lane = 0 : f32
    %first = loop.extract %mixed lane = 0 : f32
    // CHECK-NEXT: %spread = loop.vector %first : vector<4xf32>
    %spread = loop.vector %first : vector<4xf32>
    // CHECK-NEXT: %less = loop.lt %spread, %zero : vector<4xi1>
    %less = loop.lt %spread, %zero : vector<4xi1>
    // CHECK-NEXT: %any = loop.any %less : i1
    %any = loop.any %less : i1
    // CHECK-NEXT: loop.store %spread, %y[t0 * 4] with %less
    loop.store %spread, %y[t0 * 4] with %less
    // CHECK-NEXT: loop.yield
    loop.yield
  // CHECK-NEXT: }
  }
  func.return
}
