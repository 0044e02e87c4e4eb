// settings: {"target": "x86-64-v4", "sizes": {}}
// LLVM unrolls the loop over a row, which makes part of a mask constant.
builtin.module {
  func.func @main(%0: tensor<13x16x48xf32>) -> tensor<15x20x99xf32> attributes {treadle.inputs = ["x"], treadle.outputs = ["y"]} {
    %1 = graph.constant dense<3.0> : tensor<f32>
    %2 = graph.pad %0, %1 low = [1, 2, 17] high = [1, 2, 17] : tensor<15x20x82xf32>
    %3 = graph.slice %2 starts = [0, 0, 0] steps = [1, 1, 1] shape = [15, 20, 17] : tensor<15x20x17xf32>
    %4 = graph.concat %2, %3 axis = 2 : tensor<15x20x99xf32>
    func.return %4 : tensor<15x20x99xf32>
  }
}
