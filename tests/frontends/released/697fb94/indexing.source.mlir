builtin.module {
  func.func @main(%0: tensor<40xf32>, %1: tensor<6xf16>, %2: tensor<3xi64>) -> (tensor<3xf32>, tensor<3xi64>, tensor<6xf16>, tensor<3xf32>, tensor<40xf32>, tensor<5x2xf32>, tensor<5x8xf32>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1", "y2", "y3", "y4", "y5", "y6"]} {
    %3 = graph.reshape %0 shape = [5, 8] : tensor<5x8xf32>
    %4 = graph.sort %0 axis = 0 : tensor<40xf32>
    %5 = graph.slice %4 starts = [37] steps = [1] shape = [3] : tensor<3xf32>
    %6 = graph.argsort %0 axis = 0 : tensor<40xi64>
    %7 = graph.slice %6 starts = [37] steps = [1] shape = [3] : tensor<3xi64>
    %8 = graph.scan %1 add axis = 0 : tensor<6xf16>
    %9 = graph.gather %0, %2 axis = 0 forwards = true : tensor<3xf32>
    %10 = graph.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
    %11 = graph.scatter %0, %10, %2 add axis = 0 forwards = true apart = true : tensor<40xf32>
    %12 = graph.constant dense<[[0.75, -0.5], [0.625, -0.375], [-1.0, -0.875], [0.375, 0.5], [0.75, -0.5], [-0.625, 0.375], [-0.25, -0.5], [-0.25, 0.75]]> : tensor<8x2xf32>
    %13 = graph.constant dense<[-1.0, -0.5]> : tensor<2xf32>
    %14 = graph.dense %3, %12, %13 activation = relu : tensor<5x2xf32>
    %15 = graph.call @negate with %3 : tensor<5x8xf32>
    func.return %5, %7, %8, %9, %11, %14, %15 : tensor<3xf32>, tensor<3xi64>, tensor<6xf16>, tensor<3xf32>, tensor<40xf32>, tensor<5x2xf32>, tensor<5x8xf32>
  }
}
