// RUN: treadle-opt %s --split-input-file --verify-diagnostics --entry main

// expected-error @+1 {{the entry takes and returns only tensors, not f32}}
func.func @main(%x: f32) {
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{belongs in a stage or a kernel}}
  %0 = loop.constant 1.0 : f32
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %0 = loop.stage [i0: 4] {
    // expected-error @+1 {{expected a scalar or a vector of one axis, not tensor<4xf32>}}
    %1 = loop.neg %x : f32
    loop.yield %1
  } : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{the operands of @k must be (tensor<8xf32>), not (tensor<4xf32>)}}
  %0 = loop.launch @k with %x : tensor<8xf32>
  func.return
}
func.func private @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = loop.stage [i0: 8] {
    %1 = loop.load %x[i0] : f32
    loop.yield %1
  } : tensor<8xf32>
  func.return %0 : tensor<8xf32>
}

// -----

func.func @main(%x: tensor<?xf32, #treadle.dims<N>>) {
  %0 = loop.launch @k with %x : tensor<?xf32, #treadle.dims<N>>
  func.return
}
func.func private @k(%x: memref<?xf32>, %y: memref<?xf32>) {
  loop.parallel t0 < (N + 7) floordiv 8 {
    %inside = loop.holds N - 1 - t0 * 8 - lane : vector<8xi1>
    %0 = loop.load %x[t0 * 8] with %inside : vector<8xf32>
    // expected-error @+1 {{leaves axis 0 of float32[N] where N = 1, lane = 1, t0 = 0}}
    loop.store %0, %y[t0 * 8]
    loop.yield
  }
  func.return
}

// -----

func.func @main() {
  %0 = loop.launch @k : tensor<f32>
  func.return
}
func.func private @k(%y: memref<?xf32>) {
  %scratch = loop.alloc 4 : memref<?xf32>
  loop.parallel t0 < 5 {
    // expected-error @+1 {{t0 leaves axis 0 of float32[4] where t0 = 4}}
    %0 = loop.load %scratch[t0] : f32
    loop.yield
  }
  func.return
}

// -----

func.func @main() {
  %0 = loop.launch @k : tensor<f32>
  func.return
}
func.func private @k(%y: memref<?xf32>) {
  // expected-error @+1 {{the size M must be, on its own, a dimension of an input}}
  loop.parallel t0 < M {
    loop.yield
  }
  func.return
}

// -----

// expected-error @+1 {{@main calls itself}}
func.func @main() {
  func.call @main() : () -> ()
  func.return
}

// -----

// expected-error @+1 {{needs the setting `sym_name`}}
"func.func"() <{function_type = () -> ()}> ({}) : () -> ()
