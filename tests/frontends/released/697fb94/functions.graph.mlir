builtin.module {
  func.func @main(%0: tensor<3xf32>, %1: tensor<3xi32>) -> (tensor<153xf32>, tensor<33xi32>) attributes {treadle.inputs = ["x0", "x1"], treadle.outputs = ["y0", "y1"]} {
    %2 = graph.slice %0 starts = [2] steps = [-1] shape = [3] : tensor<3xf32>
    %3 = graph.add %0, %2 : tensor<3xf32>
    %4 = graph.sub %0, %2 : tensor<3xf32>
    %5 = graph.mul %0, %2 : tensor<3xf32>
    %6 = graph.div %0, %2 : tensor<3xf32>
    %7 = graph.fma %0, %2, %0 : tensor<3xf32>
    %8 = graph.neg %0 : tensor<3xf32>
    %9 = graph.abs %0 : tensor<3xf32>
    %10 = graph.sign %0 : tensor<3xf32>
    %11 = graph.max %0, %2 : tensor<3xf32>
    %12 = graph.min %0, %2 : tensor<3xf32>
    %13 = graph.floor_div %0, %2 : tensor<3xf32>
    %14 = graph.mod %0, %2 : tensor<3xf32>
    %15 = graph.slice %1 starts = [2] steps = [-1] shape = [3] : tensor<3xi32>
    %16 = graph.trunc_div %1, %15 : tensor<3xi32>
    %17 = graph.rem %0, %2 : tensor<3xf32>
    %18 = graph.pow %0, %2 : tensor<3xf32>
    %19 = graph.sqrt %0 : tensor<3xf32>
    %20 = graph.floor %0 : tensor<3xf32>
    %21 = graph.ceil %0 : tensor<3xf32>
    %22 = graph.round %0 : tensor<3xf32>
    %23 = graph.trunc %0 : tensor<3xf32>
    %24 = graph.copysign %0, %2 : tensor<3xf32>
    %25 = graph.nextafter %0, %2 : tensor<3xf32>
    %26 = graph.and %1, %15 : tensor<3xi32>
    %27 = graph.or %1, %15 : tensor<3xi32>
    %28 = graph.xor %1, %15 : tensor<3xi32>
    %29 = graph.not %1 : tensor<3xi32>
    %30 = graph.shl %1, %15 : tensor<3xi32>
    %31 = graph.shr %1, %15 : tensor<3xi32>
    %32 = graph.eq %0, %2 : tensor<3xi1>
    %33 = graph.cast %32 to = f32 : tensor<3xf32>
    %34 = graph.ne %0, %2 : tensor<3xi1>
    %35 = graph.cast %34 to = f32 : tensor<3xf32>
    %36 = graph.lt %0, %2 : tensor<3xi1>
    %37 = graph.cast %36 to = f32 : tensor<3xf32>
    %38 = graph.le %0, %2 : tensor<3xi1>
    %39 = graph.cast %38 to = f32 : tensor<3xf32>
    %40 = graph.gt %0, %2 : tensor<3xi1>
    %41 = graph.cast %40 to = f32 : tensor<3xf32>
    %42 = graph.ge %0, %2 : tensor<3xi1>
    %43 = graph.cast %42 to = f32 : tensor<3xf32>
    %44 = graph.constant dense<0.5> : tensor<f32>
    %45 = graph.gt %0, %44 : tensor<3xi1>
    %46 = graph.constant dense<0.0> : tensor<f32>
    %47 = graph.select %45, %0, %46 : tensor<3xf32>
    %48 = graph.exp %0 : tensor<3xf32>
    %49 = graph.exp2 %0 : tensor<3xf32>
    %50 = graph.expm1 %0 : tensor<3xf32>
    %51 = graph.log %0 : tensor<3xf32>
    %52 = graph.log2 %0 : tensor<3xf32>
    %53 = graph.log10 %0 : tensor<3xf32>
    %54 = graph.log1p %0 : tensor<3xf32>
    %55 = graph.sin %0 : tensor<3xf32>
    %56 = graph.cos %0 : tensor<3xf32>
    %57 = graph.tan %0 : tensor<3xf32>
    %58 = graph.asin %0 : tensor<3xf32>
    %59 = graph.acos %0 : tensor<3xf32>
    %60 = graph.atan %0 : tensor<3xf32>
    %61 = graph.atan2 %0, %2 : tensor<3xf32>
    %62 = graph.sinh %0 : tensor<3xf32>
    %63 = graph.cosh %0 : tensor<3xf32>
    %64 = graph.tanh %0 : tensor<3xf32>
    %65 = graph.asinh %0 : tensor<3xf32>
    %66 = graph.constant dense<1.0> : tensor<f32>
    %67 = graph.add %0, %66 : tensor<3xf32>
    %68 = graph.acosh %67 : tensor<3xf32>
    %69 = graph.atanh %0 : tensor<3xf32>
    %70 = graph.erf %0 : tensor<3xf32>
    %71 = graph.cbrt %0 : tensor<3xf32>
    %72 = graph.hypot %0, %2 : tensor<3xf32>
    %73 = graph.dot2 %1, %15 : tensor<3xi32>
    %74 = graph.dot4 %1, %15 : tensor<3xi32>
    %75 = graph.dot4u %1, %15 : tensor<3xi32>
    %76 = graph.dot4n %1, %15 : tensor<3xi32>
    %77 = graph.concat %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %17, %18, %19, %20, %21, %22, %23, %24, %25, %33, %35, %37, %39, %41, %43, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %68, %69, %70, %71, %72 axis = 0 : tensor<153xf32>
    %78 = graph.concat %16, %26, %27, %28, %29, %30, %31, %73, %74, %75, %76 axis = 0 : tensor<33xi32>
    func.return %77, %78 : tensor<153xf32>, tensor<33xi32>
  }
}
