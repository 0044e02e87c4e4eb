// settings: {"sizes": {"N": 33}}
// A tile of one result is read by another, along an axis whose extent is a minimum.
builtin.module {
  func.func @main(%0: tensor<?xf16, #treadle.dims<N>>, %1: tensor<?x4xf16, #treadle.dims<N>>, %2: tensor<?x?xf16, #treadle.dims<N, N>>) -> (tensor<?x?xf16, #treadle.dims<N, min(33, N)>>, tensor<?x4xf16, #treadle.dims<min(33, N)>>, tensor<?x?xf16, #treadle.dims<min(33, N), N>>) attributes {treadle.inputs = ["x1", "x4", "x5"]} {
    %3 = graph.slice %2 starts = [0, 0] steps = [1, 1] shape = [min(33, N), N] : tensor<?x?xf16, #treadle.dims<min(33, N), N>>
    %4 = graph.constant dense<[[1.0]]> : tensor<1x1xf16>
    %5 = graph.fma %3, %4, %0 : tensor<?x?xf16, #treadle.dims<min(33, N), N>>
    %6 = graph.transpose %5 axes = [1, 0] : tensor<?x?xf16, #treadle.dims<N, min(33, N)>>
    %7 = graph.matmul %5, %1 : tensor<?x4xf16, #treadle.dims<min(33, N)>>
    func.return %6, %7, %3 : tensor<?x?xf16, #treadle.dims<N, min(33, N)>>, tensor<?x4xf16, #treadle.dims<min(33, N)>>, tensor<?x?xf16, #treadle.dims<min(33, N), N>>
  }
}
