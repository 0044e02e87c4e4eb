// RUN: treadle-opt %s --entry main --split-input-file --verify-diagnostics | filecheck %s

// Only what the entry reaches is kept.
// CHECK-NOT: @other
// CHECK: func.func @main(%kept
// CHECK-NOT: @other
func.func @other() {
  func.return
}
func.func private @main(%kept: tensor<4xf32>) {
  func.return
}

// -----

// expected-error @+1 {{the size N must be, on its own, a dimension of an input}}
func.func @main(%x: tensor<?xf32, #treadle.dims<N + 1>>) {
  func.return
}

// -----

func.func @main(%x: tensor<?xf32, #treadle.dims<N>>) {
  // expected-error @+1 {{graph.size: the size M must be, on its own, a dimension of an input}}
  %0 = graph.size M
  func.return
}

// -----

// expected-error @+1 {{a size cannot be called i0}}
func.func @main(%x: tensor<?xf32, #treadle.dims<i0>>) {
  func.return
}

// -----

func.func @main(%x: tensor<1000000xf32>) {
  %0 = loop.stage [i0: 1000000] {
    // expected-error @+1 {{i0 + 1 leaves axis 0 of float32[1000000] where i0 = 999999}}
    %1 = loop.load %x[i0 + 1] : f32
    loop.yield %1
  } : tensor<1000000xf32>
  func.return
}

// -----

func.func @main(%x: tensor<?xf32, #treadle.dims<N>>, %y: tensor<?xf32, #treadle.dims<M>>) {
  %0 = loop.stage [i0: M] {
    // expected-error @+1 {{i0 leaves axis 0 of float32[N] where M = 17, N = 7, i0 = 7}}
    %1 = loop.load %x[i0] : f32
    loop.yield %1
  } : tensor<?xf32, #treadle.dims<M>>
  func.return
}

// -----

// A guard counts, but only as far as it goes.
func.func @main(%x: tensor<8xf32>) {
  %0 = loop.stage [i0: 10] {
    %late = loop.holds i0 - 2 : i1
    %1 = loop.if %late {
      %2 = loop.load %x[i0 - 2] : f32
      loop.yield %2
    } else {
      // expected-error @+1 {{where i0 = 1}}
      %3 = loop.load %x[i0 + 7] : f32
      loop.yield %3
    } : f32
    loop.yield %1
  } : tensor<10xf32>
  func.return
}
