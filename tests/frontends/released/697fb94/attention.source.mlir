builtin.module {
  func.func @main(%0: tensor<?x2xf32, #treadle.dims<n>>) -> tensor<?x2xf32, #treadle.dims<n>> attributes {treadle.inputs = ["x0"], treadle.outputs = ["y0"]} {
    %1 = graph.transpose %0 axes = [1, 0] : tensor<2x?xf32, #treadle.dims<n>>
    %2 = graph.matmul %0, %1 : tensor<?x?xf32, #treadle.dims<n, n>>
    %3 = graph.iota size = n : tensor<?xi64, #treadle.dims<n>>
    %4 = graph.iota size = n : tensor<?xi64, #treadle.dims<n>>
    %5 = graph.reshape %4 shape = [n, 1] : tensor<?x1xi64, #treadle.dims<n>>
    %6 = graph.le %3, %5 : tensor<?x?xi1, #treadle.dims<n, n>>
    %7 = graph.constant dense<0.0> : tensor<f32>
    %8 = graph.constant dense<-inf> : tensor<f32>
    %9 = graph.select %6, %7, %8 : tensor<?x?xf32, #treadle.dims<n, n>>
    %10 = graph.add %2, %9 : tensor<?x?xf32, #treadle.dims<n, n>>
    %11 = graph.softmax %10 axes = [1] : tensor<?x?xf32, #treadle.dims<n, n>>
    %12 = graph.matmul %11, %0 : tensor<?x2xf32, #treadle.dims<n>>
    func.return %12 : tensor<?x2xf32, #treadle.dims<n>>
  }
}
