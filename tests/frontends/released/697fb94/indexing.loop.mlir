builtin.module {
  func.func @main(%0: tensor<40xf32>, %1: tensor<6xf16>, %2: tensor<3xi64>) -> (tensor<3xf32>, tensor<3xi64>, tensor<6xf16>, tensor<3xf32>, tensor<40xf32>, tensor<5x2xf32>, tensor<5x8xf32>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1", "y2", "y3", "y4", "y5", "y6"]} {
    %3 = graph.sort %0 axis = 0 keep = -3 : tensor<3xf32>
    %4 = graph.argsort %0 axis = 0 keep = -3 : tensor<3xi64>
    %5 = graph.scan %1 add axis = 0 within = f32 to = f16 : tensor<6xf16>
    %6 = loop.launch @reduce_max_max_ge_0 with %2 : tensor<i64>
    loop.check %6 limit = 40
    %7 = graph.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
    %8 = loop.launch @reduce_max_max_ge_0 with %2 : tensor<i64>
    loop.check %8 limit = 40
    %9 = graph.scatter %0, %7, %2 add axis = 0 forwards = true apart = true : tensor<40xf32>
    %10 = graph.constant dense<[-1.0, -0.5]> : tensor<2xf32>
    %11 = graph.constant dense<[[[0.75, -0.5], [0.625, -0.375], [-1.0, -0.875], [0.375, 0.5], [0.75, -0.5], [-0.625, 0.375], [-0.25, -0.5], [-0.25, 0.75]]]> : tensor<1x8x2xf32>
    %12, %13, %14 = loop.launch @dot_max_mul_0 with %0, %2, %11, %10 : tensor<5x8xf32>, tensor<3xf32>, tensor<5x2xf32>
    %15 = graph.call @negate with %12 : tensor<5x8xf32>
    func.return %3, %4, %5, %13, %9, %14, %15 : tensor<3xf32>, tensor<3xi64>, tensor<6xf16>, tensor<3xf32>, tensor<40xf32>, tensor<5x2xf32>, tensor<5x8xf32>
  }
  func.func private @reduce_max_max_ge_0(%0: tensor<3xi64>) -> tensor<i64> {
    %1 = loop.stage [] {
      %2 = loop.reduce max [r0: 3] vectorize = [r0] lanes = 3 {
        %3 = loop.load %0[r0] : i64
        %4 = loop.constant 0 : i64
        %5 = loop.ge %3, %4 : i1
        %6 = loop.constant 40 : i64
        %7 = loop.lt %3, %6 : i1
        %8 = loop.constant -9223372036854775807 : i64
        %9 = loop.max %3, %8 : i64
        %10 = loop.and %5, %7 : i1
        %11 = loop.constant -9223372036854775808 : i64
        %12 = loop.select %10, %11, %9 : i64
        loop.yield %12
      } : i64
      loop.yield %2
    } : tensor<i64>
    func.return %1 : tensor<i64>
  }
  func.func private @dot_max_mul_0(%0: tensor<40xf32>, %1: tensor<3xi64>, %2: tensor<1x8x2xf32>, %3: tensor<2xf32>) -> (tensor<5x8xf32>, tensor<3xf32>, tensor<5x2xf32>) {
    %4 = loop.stage [i0: 5, i1: 8] vectorize = [i0, i1] lanes = 32 {
      %5 = loop.load %0[i0 * 8 + i1] : f32
      loop.yield %5
    } : tensor<5x8xf32>
    %6 = loop.stage [i0: 3] {
      %7 = loop.load %1[i0] : i64
      %8 = loop.load %0[v0] with %7 : f32
      loop.yield %8
    } : tensor<3xf32>
    %9 = loop.stage [i0: 5, i1: 2] vectorize = [i0] lanes = 5 unroll = [i1: 2] {
      %10 = loop.reduce add [r0: 8] unroll = [r0: 8] {
        %11 = loop.load %4[i0, r0] : f32
        %12 = loop.load %2[0, r0, i1] : f32
        %13 = loop.mul %11, %12 : f32
        loop.yield %13
      } : f32
      %14 = loop.load %3[i1] : f32
      %15 = loop.add %10, %14 : f32
      %16 = loop.constant 0.0 : f32
      %17 = loop.max %15, %16 : f32
      loop.yield %17
    } : tensor<5x2xf32>
    func.return %4, %6, %9 : tensor<5x8xf32>, tensor<3xf32>, tensor<5x2xf32>
  }
}
