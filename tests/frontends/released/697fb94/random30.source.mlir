builtin.module {
  func.func @main(%0: tensor<1x8xf32>, %1: tensor<f32>, %2: tensor<f32>) -> (tensor<f32>, tensor<f32>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1"]} {
    %3 = graph.constant dense<0.5> : tensor<f32>
    %4 = graph.mul %0, %3 : tensor<1x8xf32>
    %5 = graph.constant dense<[0.0, 2.0, -0.0, 1.0, 1.0, 0.0, 1.0, 1.0]> : tensor<8xf32>
    %6 = graph.mul %4, %5 : tensor<1x8xf32>
    %7 = graph.reduce %6 add axes = [0, 1] : tensor<f32>
    %8 = graph.trunc %1 : tensor<f32>
    %9 = graph.copy %8 : tensor<f32>
    %10 = graph.constant dense<-1.0> : tensor<f32>
    %11 = graph.mul %9, %10 : tensor<f32>
    %12 = graph.mod %11, %2 : tensor<f32>
    %13 = graph.sub %12, %12 : tensor<f32>
    func.return %7, %13 : tensor<f32>, tensor<f32>
  }
}
