// settings: {"machine": "host", "target": "host", "opt_level": 2, "sizes": {"N": 32768}}
// With N hinted to be 1, each sum over N was computed again for every element.
builtin.module {
  func.func @main(%0: tensor<?xf32, #treadle.dims<N>>, %1: tensor<?xf16, #treadle.dims<N>>) -> (tensor<?xf32, #treadle.dims<N>>, tensor<f16>) attributes {treadle.inputs = ["x0", "x1"], treadle.outputs = ["y0", "y1"], treadle.hints = #treadle.axes<[N: 1]>, treadle.overwrites = #treadle.ints<[0, -1]>} {
    %2 = graph.softmax %0 axes = [0] : tensor<?xf32, #treadle.dims<N>>
    %3 = graph.reduce %2 min axes = [0] : tensor<f32>
    %4 = graph.reshape %3 shape = [1] : tensor<1xf32>
    %5 = graph.sub %2, %4 : tensor<?xf32, #treadle.dims<N>>
    %6 = graph.atanh %1 : tensor<?xf16, #treadle.dims<N>>
    %7 = graph.reduce %6 min axes = [0] : tensor<f16>
    %8 = graph.max %7, %7 : tensor<f16>
    func.return %5, %8 : tensor<?xf32, #treadle.dims<N>>, tensor<f16>
  }
}
