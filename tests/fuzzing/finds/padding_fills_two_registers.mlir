// settings: {"target": "x86-64-v4-vnni", "sizes": {}}
// For AVX2, LLVM 22 drops the mask of a load if part of it is constant.
builtin.module {
  func.func @main(%0: tensor<13x16x48xf32>) -> tensor<14x20x66xf32> attributes {treadle.inputs = ["x0"]} {
    %1 = graph.constant dense<-0.0> : tensor<f32>
    %2 = graph.pad %0, %1 low = [0, 2, 17] high = [1, 2, 1] : tensor<14x20x66xf32>
    func.return %2 : tensor<14x20x66xf32>
  }
}
