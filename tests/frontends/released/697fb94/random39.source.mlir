builtin.module {
  func.func @main(%0: tensor<?x1x4xf64, #treadle.dims<N>>, %1: tensor<4x16xui8>, %2: tensor<ui8>, %3: tensor<?x1x4xf32, #treadle.dims<N>>, %4: tensor<?x1x4xf32, #treadle.dims<N>>, %5: tensor<?x1x4xf32, #treadle.dims<N>>) -> (tensor<?x1x16xi32, #treadle.dims<N>>, tensor<?x1xf32, #treadle.dims<N>>, tensor<?x1x4xf32, #treadle.dims<N>>, tensor<?x1x4xf32, #treadle.dims<N>>) attributes {treadle.inputs = ["x0", "x1", "x2", "x3", "x4", "x5"], treadle.outputs = ["y0", "y1", "y2", "y3"], treadle.hints = #treadle.axes<[N: 4]>, treadle.overwrites = #treadle.ints<[-1, -1, -1, 5]>} {
    %6 = graph.cast %0 to = f32 : tensor<?x1x4xf32, #treadle.dims<N>>
    %7 = graph.cast %6 to = i1 : tensor<?x1x4xi1, #treadle.dims<N>>
    %8 = graph.cast %7 to = ui8 : tensor<?x1x4xui8, #treadle.dims<N>>
    %9 = graph.cast %8 to = i32 : tensor<?x1x4xi32, #treadle.dims<N>>
    %10 = graph.cast %1 to = i32 : tensor<4x16xi32>
    %11 = graph.cast %2 to = i32 : tensor<i32>
    %12 = graph.sub %10, %11 : tensor<4x16xi32>
    %13 = graph.matmul %9, %12 : tensor<?x1x16xi32, #treadle.dims<N>>
    %14 = graph.constant dense<[9, 7, 0, 1, 1, 7, 2, 0, 1, 8, 2, 8, 5, 7, 1, 6]> : tensor<16xi32>
    %15 = graph.add %13, %14 : tensor<?x1x16xi32, #treadle.dims<N>>
    %16 = graph.reduce %6 add axes = [2] : tensor<?x1xf32, #treadle.dims<N>>
    %17 = graph.cbrt %3 : tensor<?x1x4xf32, #treadle.dims<N>>
    %18 = graph.nextafter %4, %5 : tensor<?x1x4xf32, #treadle.dims<N>>
    %19 = graph.iota size = N : tensor<?xi64, #treadle.dims<N>>
    %20 = graph.reshape %19 shape = [N, 1, 1] : tensor<?x1x1xi64, #treadle.dims<N>>
    %21 = graph.constant dense<-2> : tensor<i64>
    %22 = graph.mul %20, %21 : tensor<?x1x1xi64, #treadle.dims<N>>
    %23 = graph.size N : tensor<i64>
    %24 = graph.add %22, %23 : tensor<?x1x1xi64, #treadle.dims<N>>
    %25 = graph.constant dense<2> : tensor<i64>
    %26 = graph.mod %24, %25 : tensor<?x1x1xi64, #treadle.dims<N>>
    %27 = graph.cast %26 to = f32 : tensor<?x1x1xf32, #treadle.dims<N>>
    %28 = graph.add %17, %27 : tensor<?x1x4xf32, #treadle.dims<N>>
    %29 = graph.constant dense<1.0> : tensor<f32>
    %30 = graph.add %29, %28 : tensor<?x1x4xf32, #treadle.dims<N>>
    func.return %15, %16, %18, %30 : tensor<?x1x16xi32, #treadle.dims<N>>, tensor<?x1xf32, #treadle.dims<N>>, tensor<?x1x4xf32, #treadle.dims<N>>, tensor<?x1x4xf32, #treadle.dims<N>>
  }
}
