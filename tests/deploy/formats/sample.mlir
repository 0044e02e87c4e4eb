// Uses every service of the runtime: threads, index checks, external calls, loops and extents.
func.func @main(%0: tensor<?xi64, #treadle.dims<n>>, %1: tensor<i64>) -> (tensor<?xf32, #treadle.dims<n>>, tensor<?xf32, #treadle.dims<min(_size0, n)>>) attributes {treadle.requires = #treadle.indices<[n - 2]>, treadle.inputs = ["ids", "steps"], treadle.outputs = ["total", "head"]} {
  %2 = graph.constant dense<[1.0, 2.0, 4.0, 8.0]> : tensor<4xf32>
  %3 = graph.gather %2, %0 axis = 0 : tensor<?xf32, #treadle.dims<n>>
  %4 = graph.call @negate with %3 : tensor<?xf32, #treadle.dims<n>>
  %5 = graph.constant dense<0> : tensor<i64>
  %6 = graph.gt %1, %5 : tensor<i1>
  %7, %8 = graph.while %6 carry(%9 = %1, %10 = %4) {
    %11 = graph.constant dense<1> : tensor<i64>
    %12 = graph.sub %9, %11 : tensor<i64>
    %13 = graph.constant dense<0> : tensor<i64>
    %14 = graph.gt %12, %13 : tensor<i1>
    %15 = graph.slice %10 starts = [n - 1] steps = [-1] shape = [n] : tensor<?xf32, #treadle.dims<n>>
    %16 = graph.add %10, %15 : tensor<?xf32, #treadle.dims<n>>
    graph.yield %14, %12, %16
  }
  graph.bind_size %1 _size0 limit = n
  %17 = graph.slice %3 starts = [0] steps = [1] shape = [min(_size0, n)] : tensor<?xf32, #treadle.dims<min(_size0, n)>>
  func.return %8, %17 : tensor<?xf32, #treadle.dims<n>>, tensor<?xf32, #treadle.dims<min(_size0, n)>>
}
