builtin.module {
  func.func @main(%0: tensor<32xf32>) -> tensor<64x32xf32> attributes {treadle.inputs = ["x0"], treadle.outputs = ["y0"]} {
    %1 = loop.launch @add_0 with %0 : tensor<64x32xf32>
    func.return %1 : tensor<64x32xf32>
  }
  func.func private @add_0(%0: tensor<32xf32>) -> tensor<64x32xf32> {
    %1 = loop.stage [i0: 32] vectorize = [i0] lanes = 32 place = tile stream = true {
      %2 = loop.load %0[i0] : f32
      %3 = loop.constant 1.0 : f32
      %4 = loop.add %2, %3 : f32
      loop.yield %4
    } : tensor<32xf32>
    %5 = loop.stage [i0: 64, i1: 32] vectorize = [i1] lanes = 32 stream = true {
      %6 = loop.load %1[i1] : f32
      loop.yield %6
    } : tensor<64x32xf32>
    func.return %5 : tensor<64x32xf32>
  }
}
