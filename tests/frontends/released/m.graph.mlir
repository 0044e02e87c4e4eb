builtin.module {
  func.func @main(%x: tensor<?x9xf32, #treadle.dims<rows>>, %ids: tensor<3xi64>) -> tensor<?x3xf32, #treadle.dims<rows>> {
    %w = graph.constant file<"m.graph.mlir.weights", 0> : tensor<9x8xf32>
    %product = graph.matmul %x, %w : tensor<?x8xf32, #treadle.dims<rows>>
    %0 = graph.reduce %product max axes = [1] : tensor<?xf32, #treadle.dims<rows>>
    %1 = graph.reshape %0 shape = [rows, 1] : tensor<?x1xf32, #treadle.dims<rows>>
    %2 = graph.sub %product, %1 : tensor<?x8xf32, #treadle.dims<rows>>
    %3 = graph.exp %2 : tensor<?x8xf32, #treadle.dims<rows>>
    %4 = graph.reduce %3 add axes = [1] : tensor<?xf32, #treadle.dims<rows>>
    %5 = graph.reshape %4 shape = [rows, 1] : tensor<?x1xf32, #treadle.dims<rows>>
    %6 = graph.constant dense<1.0> : tensor<f32>
    %7 = graph.div %6, %5 : tensor<?x1xf32, #treadle.dims<rows>>
    %scores = graph.mul %3, %7 : tensor<?x8xf32, #treadle.dims<rows>>
    %sums = graph.scan %scores add axis = 1 : tensor<?x8xf32, #treadle.dims<rows>>
    %picked = graph.gather %sums, %ids axis = 1 : tensor<?x3xf32, #treadle.dims<rows>>
    %y = graph.for k < 2 carry(%a = %picked) {
      %b = graph.add %a, %picked : tensor<?x3xf32, #treadle.dims<rows>>
      graph.yield %b
    }
    func.return %y : tensor<?x3xf32, #treadle.dims<rows>>
  }
}
