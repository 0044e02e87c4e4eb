builtin.module {
  func.func @main(%0: tensor<1x8x9x9xf32>) -> tensor<1x16xf32> attributes {treadle.inputs = ["x0"], treadle.outputs = ["y0"]} {
    %1 = graph.constant file<"convolution.loop.mlir.weights", 0> : tensor<1x8x16xf32>
    %2 = graph.constant file<"convolution.loop.mlir.weights", 512> : tensor<1x3x3x16x16xf32>
    %3 = loop.launch @dot_reduce_add_mul_0 with %0, %1, %2 : tensor<1x16xf32>
    func.return %3 : tensor<1x16xf32>
  }
  func.func private @dot_reduce_add_mul_0(%0: tensor<1x8x9x9xf32>, %1: tensor<1x8x16xf32>, %2: tensor<1x3x3x16x16xf32>) -> tensor<1x16xf32> {
    %3 = loop.stage [i0: 1, i1: 9, i2: 9, i3: 16] vectorize = [i3] lanes = 16 unroll = [i2: 5] place = tile prefetch = panel lead = 8 {
      %4 = loop.reduce add [r0: 8] unroll = [r0: 8] {
        %5 = loop.load %0[0, r0, i1, i2] : f32
        %6 = loop.load %1[0, r0, i3] : f32
        %7 = loop.mul %5, %6 : f32
        loop.yield %7
      } : f32
      loop.yield %4
    } : tensor<1x9x9x16xf32>
    %8 = loop.stage [i0: 1, i1: 11, i2: 11, i3: 16] vectorize = [i3] lanes = 16 place = tile {
      %9 = loop.holds min(9 - i1, i1 - 1, 9 - i2, i2 - 1) : i1
      %10 = loop.if %9 {
        %11 = loop.load %3[0, i1 - 1, i2 - 1, i3] : f32
        loop.yield %11
      } else {
        %12 = loop.constant 0.0 : f32
        loop.yield %12
      } : f32
      loop.yield %10
    } : tensor<1x11x11x16xf32>
    %13 = loop.stage [i0: 1, i1: 16] vectorize = [i1] lanes = 16 {
      %14 = loop.reduce add [r0: 5, r1: 5] unroll = [r1: 5] {
        %15 = loop.reduce add [r2: 3, r3: 3, r4: 16] {
          %16 = loop.load %8[0, r0 * 2 + r2, r1 * 2 + r3, r4] : f32
          %17 = loop.load %2[0, r2, r3, r4, i1] : f32
          %18 = loop.mul %16, %17 : f32
          loop.yield %18
        } : f32
        loop.yield %15
      } : f32
      loop.yield %14
    } : tensor<1x16xf32>
    func.return %13 : tensor<1x16xf32>
  }
}
