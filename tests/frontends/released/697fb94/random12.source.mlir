builtin.module {
  func.func @main(%0: tensor<17x1xf32>, %1: tensor<f32>, %2: tensor<i8>) -> (tensor<9x1xf32>, tensor<16xi32>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1"]} {
    %3 = graph.sort %0 axis = 0 : tensor<17x1xf32>
    %4 = graph.slice %3 starts = [6, 0] steps = [1, 1] shape = [9, 1] : tensor<9x1xf32>
    %5 = graph.constant dense<1.4240242> : tensor<f32>
    %6 = graph.pad %0, %5 low = [0, 1] high = [0, 9] : tensor<17x11xf32>
    %7 = graph.max %6, %1 : tensor<17x11xf32>
    %8 = graph.arg_reduce %7 min axis = 0 : tensor<11xi64>
    %9 = graph.cast %8 to = i16 : tensor<11xi16>
    %10 = graph.cast %9 to = i32 : tensor<11xi32>
    %11 = graph.cast %2 to = i32 : tensor<i32>
    %12 = graph.sub %10, %11 : tensor<11xi32>
    %13 = graph.constant file<"random12.source.mlir.weights", 0> : tensor<11x16xui8>
    %14 = graph.cast %13 to = i32 : tensor<11x16xi32>
    %15 = graph.constant dense<4> : tensor<ui8>
    %16 = graph.cast %15 to = i32 : tensor<i32>
    %17 = graph.sub %14, %16 : tensor<11x16xi32>
    %18 = graph.reshape %12 shape = [1, 11] : tensor<1x11xi32>
    %19 = graph.matmul %18, %17 : tensor<1x16xi32>
    %20 = graph.reshape %19 shape = [16] : tensor<16xi32>
    %21 = graph.constant dense<[1781345034, 1204234961, 647109295, 1780369545, -1785800680, 982995100, 1661305608, 430719882, 193553395, 908187457, 960491343, 154999384, 145995340, 250247737, 968688511, 1744116941]> : tensor<16xi32>
    %22 = graph.add %20, %21 : tensor<16xi32>
    %23 = graph.constant dense<"0x"> : tensor<0xi32>
    %24 = graph.concat %23, %22 axis = 0 : tensor<16xi32>
    %25 = graph.iota size = 16 : tensor<16xi64>
    %26 = graph.constant dense<-2> : tensor<i64>
    %27 = graph.mul %25, %26 : tensor<16xi64>
    %28 = graph.constant dense<16> : tensor<i64>
    %29 = graph.add %27, %28 : tensor<16xi64>
    %30 = graph.constant dense<5> : tensor<i64>
    %31 = graph.rem %29, %30 : tensor<16xi64>
    %32 = graph.cast %31 to = i32 : tensor<16xi32>
    %33 = graph.add %24, %32 : tensor<16xi32>
    func.return %4, %33 : tensor<9x1xf32>, tensor<16xi32>
  }
}
