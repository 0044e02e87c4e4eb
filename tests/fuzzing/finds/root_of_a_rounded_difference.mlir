// settings: {"sizes": {"M": 1, "N": 7}}
// output 0: element [0, 0, 0, 0] is 0.8926, expected 0.892 (210 of 465 elements are wrong)
builtin.module {
  func.func @main(%0: tensor<1x?x15x?xf64, #treadle.dims<M, N>>, %1: tensor<1x1x15x?xf16, #treadle.dims<N>>, %2: tensor<1x1x15x?xf16, #treadle.dims<N>>, %3: tensor<31xf16>, %4: tensor<?x31xf16, #treadle.dims<N>>, %5: tensor<1x1x15x1xf16>) -> tensor<1x?x15x31xf16, #treadle.dims<M - (M floordiv 2)>> attributes {treadle.inputs = ["x1", "x2", "x3", "x0", "x4", "x6"]} {
    %6 = graph.broadcast %1 shape = [1, M - (M floordiv 2), 15, N] : tensor<1x?x15x?xf16, #treadle.dims<M - (M floordiv 2), N>>
    %7 = graph.broadcast %5 shape = [1, M - (M floordiv 2), 15, N] : tensor<1x?x15x?xf16, #treadle.dims<M - (M floordiv 2), N>>
    %8 = graph.mul %6, %7 : tensor<1x?x15x?xf16, #treadle.dims<M - (M floordiv 2), N>>
    %9 = graph.broadcast %2 shape = [1, M - (M floordiv 2), 15, N] : tensor<1x?x15x?xf16, #treadle.dims<M - (M floordiv 2), N>>
    %10 = graph.sub %8, %9 : tensor<1x?x15x?xf16, #treadle.dims<M - (M floordiv 2), N>>
    %11 = graph.sqrt %10 : tensor<1x?x15x?xf16, #treadle.dims<M - (M floordiv 2), N>>
    %12 = graph.dense %11, %4, %3 activation = sigmoid : tensor<1x?x15x31xf16, #treadle.dims<M - (M floordiv 2)>>
    func.return %12 : tensor<1x?x15x31xf16, #treadle.dims<M - (M floordiv 2)>>
  }
}
