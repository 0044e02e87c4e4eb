// settings: {"sizes": {}}
// For AVX2, LLVM 22 cannot select an instruction for a mask that is constant in part.
func.func @main(%x: tensor<13x5x24xf32>) -> tensor<15x9x41xf32> {
  %fill = graph.constant dense<3.0> : tensor<f32>
  %y = graph.pad %x, %fill low = [1, 2, 17] high = [1, 2, 0] : tensor<15x9x41xf32>
  func.return %y : tensor<15x9x41xf32>
}
