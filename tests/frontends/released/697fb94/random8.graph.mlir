builtin.module {
  func.func @main(%0: tensor<2x3xf32>, %1: tensor<f32>, %2: tensor<ui16>) -> (tensor<3x6xf32>, tensor<i1>, tensor<3x6xi64>, tensor<3x6xf32>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1", "y2", "y3"]} {
    %3 = graph.pad %0, %1 low = [1, 9] high = [0, 17] : tensor<3x29xf32>
    %4 = graph.slice %3 starts = [0, 15] steps = [1, 2] shape = [3, 6] : tensor<3x6xf32>
    %5 = graph.asinh %4 : tensor<3x6xf32>
    %6 = graph.constant dense<1.0> : tensor<f32>
    %7 = graph.max %5, %6 : tensor<3x6xf32>
    %8 = graph.slice %7 starts = [1, 0] steps = [1, 1] shape = [1, 6] : tensor<1x6xf32>
    %9 = graph.constant dense<[[-1.0, 1.0, -0.0, 2.0, -1.0, -0.0]]> : tensor<1x6xf32>
    %10 = graph.max %8, %9 : tensor<1x6xf32>
    %11 = graph.update_slice %7, %10 starts = [1, 0] steps = [1, 1] : tensor<3x6xf32>
    %12 = graph.constant dense<7> : tensor<ui16>
    %13 = graph.gt %12, %2 : tensor<i1>
    %14 = graph.scan %4 add axis = 0 : tensor<3x6xf32>
    %15 = graph.argsort %14 axis = 0 : tensor<3x6xi64>
    %16 = graph.iota size = 6 : tensor<6xi64>
    %17 = graph.gather %14, %15, %16 axis = 0 in_bounds = true : tensor<3x6xf32>
    func.return %11, %13, %15, %17 : tensor<3x6xf32>, tensor<i1>, tensor<3x6xi64>, tensor<3x6xf32>
  }
}
