builtin.module {
  func.func @main(%x: tensor<?x9xf32, #treadle.dims<rows>>, %ids: tensor<3xi64>) -> tensor<?x3xf32, #treadle.dims<rows>> {
    %w = graph.constant file<"m.graph.mlir.weights", 0> : tensor<9x8xf32>
    %product = graph.matmul %x, %w : tensor<?x8xf32, #treadle.dims<rows>>
    %scores = graph.softmax %product axes = [1] : tensor<?x8xf32, #treadle.dims<rows>>
    %sums = graph.scan %scores add axis = 1 : tensor<?x8xf32, #treadle.dims<rows>>
    %picked = graph.gather %sums, %ids axis = 1 : tensor<?x3xf32, #treadle.dims<rows>>
    %y = graph.for k < 2 carry(%a = %picked) {
      %b = graph.add %a, %picked : tensor<?x3xf32, #treadle.dims<rows>>
      graph.yield %b
    }
    func.return %y : tensor<?x3xf32, #treadle.dims<rows>>
  }
}
