// settings: {"sizes": {"N": 1, "M": 3}}
// LLVM 22 would drop the mask of a load whose user has the same one.
builtin.module {
  func.func @main(%0: tensor<130x?x?xf32, #treadle.dims<N, M>>) -> tensor<f32> attributes {treadle.inputs = ["x0"]} {
    %1 = graph.constant dense<2.0> : tensor<f32>
    %2 = graph.mul %0, %1 : tensor<130x?x?xf32, #treadle.dims<N, M>>
    %3 = graph.constant dense<[3.0]> : tensor<1xf32>
    %4 = graph.sub %2, %3 : tensor<130x?x?xf32, #treadle.dims<N, M>>
    %5 = graph.reduce %4 add axes = [0, 1, 2] : tensor<f32>
    func.return %5 : tensor<f32>
  }
}
