// settings: {"opt_level": 0, "sizes": {"N": 3}}
// A tile's end and its reader's are one minimum, spelled in two ways.
builtin.module {
  func.func @main(%0: tensor<513x?xf32, #treadle.dims<N>>, %1: tensor<i64>) -> tensor<513x?xf32, #treadle.dims<min(N, _size0)>> attributes {treadle.inputs = ["x0", "x1"]} {
    graph.bind_size %1 _size0 limit = N
    %2 = graph.slice %0 starts = [0, 0] steps = [1, 1] shape = [513, min(N, _size0)] : tensor<513x?xf32, #treadle.dims<min(N, _size0)>>
    %3 = graph.log_softmax %2 axes = [0] : tensor<513x?xf32, #treadle.dims<min(N, _size0)>>
    func.return %3 : tensor<513x?xf32, #treadle.dims<min(N, _size0)>>
  }
}
