// settings: {"target": "aarch64", "sizes": {"N": 7}}
// LLVM 22 drops the mask of this load, if the mask is one broadcast bit and a constant.
builtin.module {
  func.func @main(%0: tensor<?x8x8xi32, #treadle.dims<N>>, %1: tensor<8xi32>, %2: tensor<?x323xi32, #treadle.dims<N>>) -> (tensor<?x8x8xi32, #treadle.dims<N>>, tensor<?x9x19xi32, #treadle.dims<N>>, tensor<?x323xi32, #treadle.dims<N>>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1", "y2"]} {
    %3 = graph.add %0, %1 : tensor<?x8x8xi32, #treadle.dims<N>>
    %4 = graph.constant dense<1> : tensor<i32>
    %5 = graph.pad %0, %4 low = [0, 9, 9] high = [0, 0, 2] : tensor<?x17x19xi32, #treadle.dims<N>>
    %6 = graph.constant dense<1> : tensor<i32>
    %7 = graph.sub %5, %6 : tensor<?x17x19xi32, #treadle.dims<N>>
    %8 = graph.constant dense<1> : tensor<i32>
    %9 = graph.sub %8, %5 : tensor<?x17x19xi32, #treadle.dims<N>>
    %10 = graph.max %7, %9 : tensor<?x17x19xi32, #treadle.dims<N>>
    %11 = graph.constant dense<2> : tensor<i32>
    %12 = graph.sub %10, %11 : tensor<?x17x19xi32, #treadle.dims<N>>
    %13 = graph.constant dense<2> : tensor<i32>
    %14 = graph.sub %13, %10 : tensor<?x17x19xi32, #treadle.dims<N>>
    %15 = graph.max %12, %14 : tensor<?x17x19xi32, #treadle.dims<N>>
    %16 = graph.constant dense<3> : tensor<i32>
    %17 = graph.sub %15, %16 : tensor<?x17x19xi32, #treadle.dims<N>>
    %18 = graph.constant dense<3> : tensor<i32>
    %19 = graph.sub %18, %15 : tensor<?x17x19xi32, #treadle.dims<N>>
    %20 = graph.max %17, %19 : tensor<?x17x19xi32, #treadle.dims<N>>
    %21 = graph.slice %20 starts = [0, 0, 0] steps = [1, 2, 1] shape = [N, 9, 19] : tensor<?x9x19xi32, #treadle.dims<N>>
    %22 = graph.reshape %20 shape = [N, 323] : tensor<?x323xi32, #treadle.dims<N>>
    %23 = graph.max %22, %2 : tensor<?x323xi32, #treadle.dims<N>>
    func.return %3, %21, %23 : tensor<?x8x8xi32, #treadle.dims<N>>, tensor<?x9x19xi32, #treadle.dims<N>>, tensor<?x323xi32, #treadle.dims<N>>
  }
}
