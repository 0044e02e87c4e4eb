// settings: {"sizes": {}}
// output 0: element [0, 0, 2] is nan, expected 0.0 within 1.5e-05 (12 of 128 elements are wrong)
builtin.module {
  func.func @main(%0: tensor<8x1x1xf32>, %1: tensor<4x8x4xf32>) -> tensor<4x8x4xf32> attributes {treadle.inputs = ["x1", "x2"]} {
    %2 = graph.conv %1, %0 strides = [1] dilations = [1] groups = 8 : tensor<4x8x4xf32>
    func.return %2 : tensor<4x8x4xf32>
  }
}
