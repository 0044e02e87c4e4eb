// settings: {"target": "aarch64-dotprod", "sizes": {"N": 11, "M": 37}}
// The window is the vector axis, so it must not be unrolled as well.
builtin.module {
  func.func @main(%0: tensor<3x13x3xf64>, %1: tensor<?x13x?xf64, #treadle.dims<N, M>>) -> tensor<?x3x?xf64, #treadle.dims<N, M>> attributes {treadle.inputs = ["x2", "x1"], treadle.hints = #treadle.axes<[M: 3]>} {
    %2 = graph.constant dense<0.0> : tensor<f64>
    %3 = graph.pad %1, %2 low = [0, 0, 1] high = [0, 0, 1] : tensor<?x13x?xf64, #treadle.dims<N, M + 2>>
    %4 = graph.conv %3, %0 strides = [1] dilations = [1] groups = 1 : tensor<?x3x?xf64, #treadle.dims<N, M>>
    func.return %4 : tensor<?x3x?xf64, #treadle.dims<N, M>>
  }
}
