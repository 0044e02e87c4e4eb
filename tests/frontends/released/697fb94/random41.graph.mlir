builtin.module {
  func.func @main(%0: tensor<?x1xf32, #treadle.dims<N>>, %1: tensor<?x1xui8, #treadle.dims<N>>, %2: tensor<i8>) -> (tensor<?x?xi32, #treadle.dims<N, N>>, tensor<?x1xui8, #treadle.dims<N>>, tensor<10x1xui8>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1", "y2"], treadle.hints = #treadle.axes<[N: 3]>, treadle.ranges = {x2 = [-24 : i64, 6 : i64]}} {
    %3 = graph.constant dense<[1]> : tensor<1xui8>
    %4 = graph.shr %1, %3 : tensor<?x1xui8, #treadle.dims<N>>
    %5 = graph.cast %4 to = i1 : tensor<?x1xi1, #treadle.dims<N>>
    %6 = graph.cast %5 to = i32 : tensor<?x1xi32, #treadle.dims<N>>
    %7 = graph.cast %2 to = i32 : tensor<i32>
    %8 = graph.sub %6, %7 : tensor<?x1xi32, #treadle.dims<N>>
    %9 = graph.constant dense<2> : tensor<i32>
    %10 = graph.broadcast %9 shape = [1, N] : tensor<1x?xi32, #treadle.dims<N>>
    %11 = graph.matmul %8, %10 exact_int8 = true : tensor<?x?xi32, #treadle.dims<N, N>>
    %12 = graph.constant dense<[5]> : tensor<1xi32>
    %13 = graph.add %11, %12 : tensor<?x?xi32, #treadle.dims<N, N>>
    %14 = graph.reduce %4 max axes = [1] : tensor<?xui8, #treadle.dims<N>>
    %15 = graph.reshape %14 shape = [N, 1] : tensor<?x1xui8, #treadle.dims<N>>
    %16 = graph.constant dense<64> : tensor<ui8>
    %17 = graph.broadcast %16 shape = [10, 1] : tensor<10x1xui8>
    func.return %13, %15, %17 : tensor<?x?xi32, #treadle.dims<N, N>>, tensor<?x1xui8, #treadle.dims<N>>, tensor<10x1xui8>
  }
}
