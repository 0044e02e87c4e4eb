// RUN: treadle-opt %s -p plan-memory --split-input-file | filecheck %s

func.func private @k() {
  func.return
}

// A result never shares memory with what its launch reads, nor with what is read later.
// CHECK-LABEL: @chain
func.func @chain(%x: tensor<60xf32>) -> tensor<60xf32> {
  // CHECK-NEXT: %a = loop.launch @k offsets = [0]
  // CHECK-NEXT: %b = loop.launch @k offsets = [256]
  // CHECK-NEXT: %c = loop.launch @k offsets = [0]
  // CHECK-NEXT: %d = loop.launch @k offsets = [512]
  // CHECK-NEXT: %e = loop.launch @k offsets = [-1]
  %a = loop.launch @k with %x : tensor<60xf32>
  %b = loop.launch @k with %a : tensor<60xf32>
  %c = loop.launch @k with %b : tensor<60xf32>
  %d = loop.launch @k with %c : tensor<60xf32>
  %e = loop.launch @k with %d, %b : tensor<60xf32>
  func.return %e : tensor<60xf32>
}

// -----

func.func private @k() {
  func.return
}

// Static buffers come first. Symbolic ones are taken to be large, and so are staggered.
// CHECK-LABEL: @symbolic
func.func @symbolic(%x: tensor<?xf32, #treadle.dims<N>>) -> tensor<f32> {
  // CHECK-NEXT: loop.launch @k offsets = [N * 128 + 1664, 0]
  // CHECK-NEXT: loop.launch @k offsets = [832]
  // CHECK-NEXT: loop.launch @k offsets = [-1]
  %small, %static = loop.launch @k with %x : tensor<?x16xf32, #treadle.dims<N>>, tensor<3xf32>
  %large = loop.launch @k with %small : tensor<?x32xf32, #treadle.dims<N>>
  %y = loop.launch @k with %large, %static : tensor<f32>
  func.return %y : tensor<f32>
}
