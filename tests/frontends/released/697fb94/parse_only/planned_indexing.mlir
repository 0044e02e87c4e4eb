builtin.module {
  func.func @main(%0: tensor<40xf32>, %1: tensor<6xf16>, %2: tensor<3xi64>) -> (tensor<3xf32>, tensor<3xi64>, tensor<6xf16>, tensor<3xf32>, tensor<40xf32>, tensor<5x2xf32>, tensor<5x8xf32>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1", "y2", "y3", "y4", "y5", "y6"]} {
    %3 = loop.launch @sort_0 offsets = [-1] with %0 : tensor<3xf32>
    %4 = loop.launch @argsort_0 offsets = [-1] with %0 : tensor<3xi64>
    %5 = loop.launch @scan_0 offsets = [-1] with %1 : tensor<6xf16>
    %6 = loop.launch @reduce_max_max_ge_0 offsets = [0] with %2 : tensor<i64>
    loop.check %6 limit = 40
    %7 = graph.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
    %8 = loop.launch @reduce_max_max_ge_0 offsets = [0] with %2 : tensor<i64>
    loop.check %8 limit = 40
    %9 = loop.launch @copy_0 offsets = [-1] with %0 : tensor<40xf32>
    %10 = loop.launch @scatter_0 reuses = [0] offsets = [-1] with %9, %7, %2 : tensor<40xf32>
    %11 = graph.constant dense<[-1.0, -0.5]> : tensor<2xf32>
    %12 = graph.constant dense<[[[0.75, -0.5], [0.625, -0.375], [-1.0, -0.875], [0.375, 0.5], [0.75, -0.5], [-0.625, 0.375], [-0.25, -0.5], [-0.25, 0.75]]]> : tensor<1x8x2xf32>
    %13, %14, %15 = loop.launch @dot_max_mul_0 offsets = [0, -1, -1] with %0, %2, %12, %11 : tensor<5x8xf32>, tensor<3xf32>, tensor<5x2xf32>
    %16 = graph.call @negate offsets = [-1] with %13 : tensor<5x8xf32>
    func.return %3, %4, %5, %14, %10, %15, %16 : tensor<3xf32>, tensor<3xi64>, tensor<6xf16>, tensor<3xf32>, tensor<40xf32>, tensor<5x2xf32>, tensor<5x8xf32>
  }
  func.func private @reduce_max_max_ge_0(%0: memref<?xi64>, %1: memref<?xi64>) {
    %2 = loop.constant -9223372036854775808 : vector<3xi64>
    %3 = loop.load %0[0] : vector<3xi64>
    %4 = loop.constant 0 : vector<3xi64>
    %5 = loop.ge %3, %4 : vector<3xi1>
    %6 = loop.constant 40 : vector<3xi64>
    %7 = loop.lt %3, %6 : vector<3xi1>
    %8 = loop.constant -9223372036854775807 : vector<3xi64>
    %9 = loop.max %3, %8 : vector<3xi64>
    %10 = loop.and %5, %7 : vector<3xi1>
    %11 = loop.select %10, %2, %9 : vector<3xi64>
    %12 = loop.max %11, %2 : vector<3xi64>
    %13 = loop.shuffle %12, %2 [0, 1, 2, 3] : vector<4xi64>
    %14 = loop.shuffle %13, %13 [0, 1] : vector<2xi64>
    %15 = loop.shuffle %13, %13 [2, 3] : vector<2xi64>
    %16 = loop.max %14, %15 : vector<2xi64>
    %17 = loop.shuffle %16, %16 [0] : vector<1xi64>
    %18 = loop.shuffle %16, %16 [1] : vector<1xi64>
    %19 = loop.max %17, %18 : vector<1xi64>
    %20 = loop.extract %19 lane = 0 : i64
    loop.parallel t0 < 1 cycles = 5 {
      loop.store %20, %1[0]
      loop.yield
    }
    func.return
  }
  func.func private @dot_max_mul_0(%0: memref<?xf32>, %1: memref<?xi64>, %2: memref<?xf32>, %3: memref<?xf32>, %4: memref<?xf32>, %5: memref<?xf32>, %6: memref<?xf32>) {
    %7 = loop.load %0[0] : vector<32xf32>
    %8 = loop.load %0[32] : vector<8xf32>
    %9 = loop.load %1[0] : i64
    %10 = loop.load %0[v0] with %9 : f32
    %11 = loop.load %1[1] : i64
    %12 = loop.load %0[v0] with %11 : f32
    %13 = loop.load %1[2] : i64
    %14 = loop.load %0[v0] with %13 : f32
    %15 = loop.constant 0.0 : vector<5xf32>
    %16 = loop.index lane * 8 : vector<5xi32>
    %17 = loop.index lane * 8 + 1 : vector<5xi32>
    %18 = loop.index lane * 8 + 2 : vector<5xi32>
    %19 = loop.index lane * 8 + 3 : vector<5xi32>
    %20 = loop.index lane * 8 + 4 : vector<5xi32>
    %21 = loop.index lane * 8 + 5 : vector<5xi32>
    %22 = loop.index lane * 8 + 6 : vector<5xi32>
    %23 = loop.index lane * 8 + 7 : vector<5xi32>
    %24 = loop.load %2[0] : f32
    %25 = loop.load %2[2] : f32
    %26 = loop.load %2[4] : f32
    %27 = loop.load %2[6] : f32
    %28 = loop.load %2[8] : f32
    %29 = loop.load %2[10] : f32
    %30 = loop.load %2[12] : f32
    %31 = loop.load %2[14] : f32
    %32 = loop.load %2[1] : f32
    %33 = loop.load %2[3] : f32
    %34 = loop.load %2[5] : f32
    %35 = loop.load %2[7] : f32
    %36 = loop.load %2[9] : f32
    %37 = loop.load %2[11] : f32
    %38 = loop.load %2[13] : f32
    %39 = loop.load %2[15] : f32
    %40 = loop.vector %24 : vector<5xf32>
    %41 = loop.vector %25 : vector<5xf32>
    %42 = loop.vector %26 : vector<5xf32>
    %43 = loop.vector %27 : vector<5xf32>
    %44 = loop.vector %28 : vector<5xf32>
    %45 = loop.vector %29 : vector<5xf32>
    %46 = loop.vector %30 : vector<5xf32>
    %47 = loop.vector %31 : vector<5xf32>
    %48 = loop.vector %32 : vector<5xf32>
    %49 = loop.vector %33 : vector<5xf32>
    %50 = loop.vector %34 : vector<5xf32>
    %51 = loop.vector %35 : vector<5xf32>
    %52 = loop.vector %36 : vector<5xf32>
    %53 = loop.vector %37 : vector<5xf32>
    %54 = loop.vector %38 : vector<5xf32>
    %55 = loop.vector %39 : vector<5xf32>
    %56 = loop.load %3[0] : f32
    %57 = loop.load %3[1] : f32
    %58 = loop.vector %56 : vector<5xf32>
    %59 = loop.vector %57 : vector<5xf32>
    loop.parallel t0 < 1 cycles = 48 {
      loop.store %7, %4[0]
      loop.store %8, %4[32]
      loop.store %10, %5[0]
      loop.store %12, %5[1]
      loop.store %14, %5[2]
      %60 = loop.gather %4, %16 : vector<5xf32>
      %61 = loop.gather %4, %17 : vector<5xf32>
      %62 = loop.gather %4, %18 : vector<5xf32>
      %63 = loop.gather %4, %19 : vector<5xf32>
      %64 = loop.gather %4, %20 : vector<5xf32>
      %65 = loop.gather %4, %21 : vector<5xf32>
      %66 = loop.gather %4, %22 : vector<5xf32>
      %67 = loop.gather %4, %23 : vector<5xf32>
      %68 = loop.fma %60, %40, %15 : vector<5xf32>
      %69 = loop.fma %61, %41, %68 : vector<5xf32>
      %70 = loop.fma %62, %42, %69 : vector<5xf32>
      %71 = loop.fma %63, %43, %70 : vector<5xf32>
      %72 = loop.fma %64, %44, %71 : vector<5xf32>
      %73 = loop.fma %65, %45, %72 : vector<5xf32>
      %74 = loop.fma %66, %46, %73 : vector<5xf32>
      %75 = loop.fma %67, %47, %74 : vector<5xf32>
      %76 = loop.fma %60, %48, %15 : vector<5xf32>
      %77 = loop.fma %61, %49, %76 : vector<5xf32>
      %78 = loop.fma %62, %50, %77 : vector<5xf32>
      %79 = loop.fma %63, %51, %78 : vector<5xf32>
      %80 = loop.fma %64, %52, %79 : vector<5xf32>
      %81 = loop.fma %65, %53, %80 : vector<5xf32>
      %82 = loop.fma %66, %54, %81 : vector<5xf32>
      %83 = loop.fma %67, %55, %82 : vector<5xf32>
      %84 = loop.add %75, %58 : vector<5xf32>
      %85 = loop.add %83, %59 : vector<5xf32>
      %86 = loop.max %84, %15 : vector<5xf32>
      %87 = loop.max %85, %15 : vector<5xf32>
      %88 = loop.shuffle %86, %87 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9] : vector<10xf32>
      %89 = loop.shuffle %88, %88 [0, 5, 1, 6, 2, 7, 3, 8, 4, 9] : vector<10xf32>
      loop.store %89, %6[0]
      loop.yield
    }
    func.return
  }
  func.func private @sort_0(%0: memref<?xf32>, %1: memref<?xf32>) {
    %2 = loop.alloc 104 : memref<?xi32>
    %3 = loop.constant 2147483647 : vector<16xi32>
    %4 = loop.constant 31 : vector<8xi32>
    %5 = loop.constant 2147483647 : vector<8xi32>
    %6 = loop.constant 2147483647 : vector<8xi32>
    %7 = loop.constant 0 : i64
    %8 = loop.constant 31 : i32
    %9 = loop.constant 2147483647 : i32
    %10 = loop.constant 31 : i32
    %11 = loop.constant 2147483647 : i32
    %12 = loop.constant 31 : i32
    %13 = loop.constant 2147483647 : i32
    loop.parallel t0 < 1 cycles = 384 {
      loop.store %3, %2[32]
      loop.for r0 < 5 {
        %14 = loop.load %0[r0 * 8] : vector<8xf32>
        %15 = loop.bitcast %14 : vector<8xi32>
        %16 = loop.shr %15, %4 : vector<8xi32>
        %17 = loop.and %16, %5 : vector<8xi32>
        %18 = loop.xor %15, %17 : vector<8xi32>
        %19 = loop.ne %14, %14 : vector<8xi1>
        %20 = loop.select %19, %5, %18 : vector<8xi32>
        %21 = loop.not %20 : vector<8xi32>
        loop.store %21, %2[r0 * 8]
        loop.yield
      }
      %22 = loop.for i0 < 6 carry(%23 = %6) {
        %24 = loop.load %2[i0 * 8] : vector<8xi32>
        %25 = loop.min %23, %24 : vector<8xi32>
        loop.yield %25
      }
      %26 = loop.shuffle %22, %6 [8, 9, 10, 11, 12, 13, 14, 15] : vector<8xi32>
      %27 = loop.min %22, %26 : vector<8xi32>
      %28 = loop.max %22, %26 : vector<8xi32>
      %29 = loop.shuffle %27, %28 [0, 1, 2, 3, 8, 9, 10, 11] : vector<8xi32>
      %30 = loop.shuffle %27, %28 [12, 13, 14, 15, 4, 5, 6, 7] : vector<8xi32>
      %31 = loop.min %29, %30 : vector<8xi32>
      %32 = loop.max %29, %30 : vector<8xi32>
      %33 = loop.shuffle %31, %32 [0, 1, 2, 3, 8, 9, 10, 11] : vector<8xi32>
      %34 = loop.shuffle %31, %32 [4, 5, 6, 7, 12, 13, 14, 15] : vector<8xi32>
      %35 = loop.min %33, %34 : vector<8xi32>
      %36 = loop.max %33, %34 : vector<8xi32>
      %37 = loop.shuffle %35, %36 [0, 1, 8, 9, 4, 5, 12, 13] : vector<8xi32>
      %38 = loop.shuffle %35, %36 [14, 15, 6, 7, 10, 11, 2, 3] : vector<8xi32>
      %39 = loop.min %37, %38 : vector<8xi32>
      %40 = loop.max %37, %38 : vector<8xi32>
      %41 = loop.shuffle %39, %40 [0, 1, 2, 3, 8, 9, 10, 11] : vector<8xi32>
      %42 = loop.shuffle %39, %40 [4, 5, 6, 7, 12, 13, 14, 15] : vector<8xi32>
      %43 = loop.min %41, %42 : vector<8xi32>
      %44 = loop.max %41, %42 : vector<8xi32>
      %45 = loop.shuffle %43, %44 [0, 1, 8, 9, 4, 5, 12, 13] : vector<8xi32>
      %46 = loop.shuffle %43, %44 [2, 3, 10, 11, 6, 7, 14, 15] : vector<8xi32>
      %47 = loop.min %45, %46 : vector<8xi32>
      %48 = loop.max %45, %46 : vector<8xi32>
      %49 = loop.shuffle %47, %48 [0, 8, 2, 10, 4, 12, 6, 14] : vector<8xi32>
      %50 = loop.shuffle %47, %48 [15, 7, 13, 5, 11, 3, 9, 1] : vector<8xi32>
      %51 = loop.min %49, %50 : vector<8xi32>
      %52 = loop.max %49, %50 : vector<8xi32>
      %53 = loop.shuffle %51, %52 [0, 1, 2, 3, 8, 9, 10, 11] : vector<8xi32>
      %54 = loop.shuffle %51, %52 [4, 5, 6, 7, 12, 13, 14, 15] : vector<8xi32>
      %55 = loop.min %53, %54 : vector<8xi32>
      %56 = loop.max %53, %54 : vector<8xi32>
      %57 = loop.shuffle %55, %56 [0, 1, 8, 9, 4, 5, 12, 13] : vector<8xi32>
      %58 = loop.shuffle %55, %56 [2, 3, 10, 11, 6, 7, 14, 15] : vector<8xi32>
      %59 = loop.min %57, %58 : vector<8xi32>
      %60 = loop.max %57, %58 : vector<8xi32>
      %61 = loop.shuffle %59, %60 [0, 8, 2, 10, 4, 12, 6, 14] : vector<8xi32>
      %62 = loop.shuffle %59, %60 [1, 9, 3, 11, 5, 13, 7, 15] : vector<8xi32>
      %63 = loop.min %61, %62 : vector<8xi32>
      %64 = loop.max %61, %62 : vector<8xi32>
      %65 = loop.shuffle %63, %64 [0, 8, 1, 9, 2, 10, 3, 11] : vector<8xi32>
      %66 = loop.extract %65 lane = 2 : i32
      %67 = loop.vector %66 : vector<8xi32>
      %68 = loop.for i0 < 6 carry(%69 = %6) {
        %70 = loop.load %2[i0 * 8] : vector<8xi32>
        %71 = loop.le %70, %67 : vector<8xi1>
        %72 = loop.any %71 : i1
        %73 = loop.if %72 {
          %74 = loop.shuffle %69, %70 [8, 9, 10, 11, 12, 13, 14, 15] : vector<8xi32>
          %75 = loop.min %69, %74 : vector<8xi32>
          %76 = loop.max %69, %74 : vector<8xi32>
          %77 = loop.shuffle %75, %76 [0, 1, 2, 3, 8, 9, 10, 11] : vector<8xi32>
          %78 = loop.shuffle %75, %76 [12, 13, 14, 15, 4, 5, 6, 7] : vector<8xi32>
          %79 = loop.min %77, %78 : vector<8xi32>
          %80 = loop.max %77, %78 : vector<8xi32>
          %81 = loop.shuffle %79, %80 [0, 1, 2, 3, 8, 9, 10, 11] : vector<8xi32>
          %82 = loop.shuffle %79, %80 [4, 5, 6, 7, 12, 13, 14, 15] : vector<8xi32>
          %83 = loop.min %81, %82 : vector<8xi32>
          %84 = loop.max %81, %82 : vector<8xi32>
          %85 = loop.shuffle %83, %84 [0, 1, 8, 9, 4, 5, 12, 13] : vector<8xi32>
          %86 = loop.shuffle %83, %84 [14, 15, 6, 7, 10, 11, 2, 3] : vector<8xi32>
          %87 = loop.min %85, %86 : vector<8xi32>
          %88 = loop.max %85, %86 : vector<8xi32>
          %89 = loop.shuffle %87, %88 [0, 1, 2, 3, 8, 9, 10, 11] : vector<8xi32>
          %90 = loop.shuffle %87, %88 [4, 5, 6, 7, 12, 13, 14, 15] : vector<8xi32>
          %91 = loop.min %89, %90 : vector<8xi32>
          %92 = loop.max %89, %90 : vector<8xi32>
          %93 = loop.shuffle %91, %92 [0, 1, 8, 9, 4, 5, 12, 13] : vector<8xi32>
          %94 = loop.shuffle %91, %92 [2, 3, 10, 11, 6, 7, 14, 15] : vector<8xi32>
          %95 = loop.min %93, %94 : vector<8xi32>
          %96 = loop.max %93, %94 : vector<8xi32>
          %97 = loop.shuffle %95, %96 [0, 8, 2, 10, 4, 12, 6, 14] : vector<8xi32>
          %98 = loop.shuffle %95, %96 [15, 7, 13, 5, 11, 3, 9, 1] : vector<8xi32>
          %99 = loop.min %97, %98 : vector<8xi32>
          %100 = loop.max %97, %98 : vector<8xi32>
          %101 = loop.shuffle %99, %100 [0, 1, 2, 3, 8, 9, 10, 11] : vector<8xi32>
          %102 = loop.shuffle %99, %100 [4, 5, 6, 7, 12, 13, 14, 15] : vector<8xi32>
          %103 = loop.min %101, %102 : vector<8xi32>
          %104 = loop.max %101, %102 : vector<8xi32>
          %105 = loop.shuffle %103, %104 [0, 1, 8, 9, 4, 5, 12, 13] : vector<8xi32>
          %106 = loop.shuffle %103, %104 [2, 3, 10, 11, 6, 7, 14, 15] : vector<8xi32>
          %107 = loop.min %105, %106 : vector<8xi32>
          %108 = loop.max %105, %106 : vector<8xi32>
          %109 = loop.shuffle %107, %108 [0, 8, 2, 10, 4, 12, 6, 14] : vector<8xi32>
          %110 = loop.shuffle %107, %108 [1, 9, 3, 11, 5, 13, 7, 15] : vector<8xi32>
          %111 = loop.min %109, %110 : vector<8xi32>
          %112 = loop.max %109, %110 : vector<8xi32>
          %113 = loop.shuffle %111, %112 [0, 8, 1, 9, 2, 10, 3, 11] : vector<8xi32>
          loop.yield %113
        } else {
          loop.yield %69
        } : vector<8xi32>
        loop.yield %73
      }
      loop.store %68, %2[0]
      %114 = loop.load %2[v0] with %7 : i32
      %115 = loop.not %114 : i32
      %116 = loop.shr %115, %8 : i32
      %117 = loop.and %116, %9 : i32
      %118 = loop.xor %115, %117 : i32
      %119 = loop.bitcast %118 : f32
      loop.store %119, %1[2]
      %120 = loop.load %2[v0 + 1] with %7 : i32
      %121 = loop.not %120 : i32
      %122 = loop.shr %121, %10 : i32
      %123 = loop.and %122, %11 : i32
      %124 = loop.xor %121, %123 : i32
      %125 = loop.bitcast %124 : f32
      loop.store %125, %1[1]
      %126 = loop.load %2[v0 + 2] with %7 : i32
      %127 = loop.not %126 : i32
      %128 = loop.shr %127, %12 : i32
      %129 = loop.and %128, %13 : i32
      %130 = loop.xor %127, %129 : i32
      %131 = loop.bitcast %130 : f32
      loop.store %131, %1[0]
      loop.yield
    }
    func.return
  }
  func.func private @argsort_0(%0: memref<?xf32>, %1: memref<?xi64>) {
    %2 = loop.alloc 84 : memref<?xi64>
    %3 = loop.constant 0.0 : vector<4xf32>
    %4 = loop.constant 31 : vector<4xi32>
    %5 = loop.constant 2147483647 : vector<4xi32>
    %6 = loop.constant 32 : vector<4xi64>
    %7 = loop.constant 9223372036854775807 : vector<4xi64>
    %8 = loop.constant 0 : i64
    %9 = loop.constant 4294967295 : i64
    %10 = loop.constant 4294967295 : i64
    %11 = loop.constant 4294967295 : i64
    loop.parallel t0 < 1 cycles = 320 {
      loop.for r0 < 10 {
        %12 = loop.load %0[r0 * 4] : vector<4xf32>
        %13 = loop.add %12, %3 : vector<4xf32>
        %14 = loop.bitcast %13 : vector<4xi32>
        %15 = loop.shr %14, %4 : vector<4xi32>
        %16 = loop.and %15, %5 : vector<4xi32>
        %17 = loop.xor %14, %16 : vector<4xi32>
        %18 = loop.ne %13, %13 : vector<4xi1>
        %19 = loop.select %18, %5, %17 : vector<4xi32>
        %20 = loop.index lane + r0 * 4 : vector<4xi64>
        %21 = loop.cast %19 : vector<4xi64>
        %22 = loop.shl %21, %6 : vector<4xi64>
        %23 = loop.or %22, %20 : vector<4xi64>
        %24 = loop.not %23 : vector<4xi64>
        loop.store %24, %2[r0 * 4]
        loop.yield
      }
      %25 = loop.for i0 < 10 carry(%26 = %7) {
        %27 = loop.load %2[i0 * 4] : vector<4xi64>
        %28 = loop.min %26, %27 : vector<4xi64>
        loop.yield %28
      }
      %29 = loop.shuffle %25, %7 [4, 5, 6, 7] : vector<4xi64>
      %30 = loop.min %25, %29 : vector<4xi64>
      %31 = loop.max %25, %29 : vector<4xi64>
      %32 = loop.shuffle %30, %31 [0, 1, 4, 5] : vector<4xi64>
      %33 = loop.shuffle %30, %31 [6, 7, 2, 3] : vector<4xi64>
      %34 = loop.min %32, %33 : vector<4xi64>
      %35 = loop.max %32, %33 : vector<4xi64>
      %36 = loop.shuffle %34, %35 [0, 1, 4, 5] : vector<4xi64>
      %37 = loop.shuffle %34, %35 [2, 3, 6, 7] : vector<4xi64>
      %38 = loop.min %36, %37 : vector<4xi64>
      %39 = loop.max %36, %37 : vector<4xi64>
      %40 = loop.shuffle %38, %39 [0, 4, 2, 6] : vector<4xi64>
      %41 = loop.shuffle %38, %39 [7, 3, 5, 1] : vector<4xi64>
      %42 = loop.min %40, %41 : vector<4xi64>
      %43 = loop.max %40, %41 : vector<4xi64>
      %44 = loop.shuffle %42, %43 [0, 1, 4, 5] : vector<4xi64>
      %45 = loop.shuffle %42, %43 [2, 3, 6, 7] : vector<4xi64>
      %46 = loop.min %44, %45 : vector<4xi64>
      %47 = loop.max %44, %45 : vector<4xi64>
      %48 = loop.shuffle %46, %47 [0, 4, 2, 6] : vector<4xi64>
      %49 = loop.shuffle %46, %47 [1, 5, 3, 7] : vector<4xi64>
      %50 = loop.min %48, %49 : vector<4xi64>
      %51 = loop.max %48, %49 : vector<4xi64>
      %52 = loop.shuffle %50, %51 [0, 4, 1, 5] : vector<4xi64>
      %53 = loop.extract %52 lane = 2 : i64
      %54 = loop.vector %53 : vector<4xi64>
      %55 = loop.for i0 < 10 carry(%56 = %7) {
        %57 = loop.load %2[i0 * 4] : vector<4xi64>
        %58 = loop.le %57, %54 : vector<4xi1>
        %59 = loop.any %58 : i1
        %60 = loop.if %59 {
          %61 = loop.shuffle %56, %57 [4, 5, 6, 7] : vector<4xi64>
          %62 = loop.min %56, %61 : vector<4xi64>
          %63 = loop.max %56, %61 : vector<4xi64>
          %64 = loop.shuffle %62, %63 [0, 1, 4, 5] : vector<4xi64>
          %65 = loop.shuffle %62, %63 [6, 7, 2, 3] : vector<4xi64>
          %66 = loop.min %64, %65 : vector<4xi64>
          %67 = loop.max %64, %65 : vector<4xi64>
          %68 = loop.shuffle %66, %67 [0, 1, 4, 5] : vector<4xi64>
          %69 = loop.shuffle %66, %67 [2, 3, 6, 7] : vector<4xi64>
          %70 = loop.min %68, %69 : vector<4xi64>
          %71 = loop.max %68, %69 : vector<4xi64>
          %72 = loop.shuffle %70, %71 [0, 4, 2, 6] : vector<4xi64>
          %73 = loop.shuffle %70, %71 [7, 3, 5, 1] : vector<4xi64>
          %74 = loop.min %72, %73 : vector<4xi64>
          %75 = loop.max %72, %73 : vector<4xi64>
          %76 = loop.shuffle %74, %75 [0, 1, 4, 5] : vector<4xi64>
          %77 = loop.shuffle %74, %75 [2, 3, 6, 7] : vector<4xi64>
          %78 = loop.min %76, %77 : vector<4xi64>
          %79 = loop.max %76, %77 : vector<4xi64>
          %80 = loop.shuffle %78, %79 [0, 4, 2, 6] : vector<4xi64>
          %81 = loop.shuffle %78, %79 [1, 5, 3, 7] : vector<4xi64>
          %82 = loop.min %80, %81 : vector<4xi64>
          %83 = loop.max %80, %81 : vector<4xi64>
          %84 = loop.shuffle %82, %83 [0, 4, 1, 5] : vector<4xi64>
          loop.yield %84
        } else {
          loop.yield %56
        } : vector<4xi64>
        loop.yield %60
      }
      loop.store %55, %2[0]
      %85 = loop.load %2[v0] with %8 : i64
      %86 = loop.not %85 : i64
      %87 = loop.and %86, %9 : i64
      loop.store %87, %1[2]
      %88 = loop.load %2[v0 + 1] with %8 : i64
      %89 = loop.not %88 : i64
      %90 = loop.and %89, %10 : i64
      loop.store %90, %1[1]
      %91 = loop.load %2[v0 + 2] with %8 : i64
      %92 = loop.not %91 : i64
      %93 = loop.and %92, %11 : i64
      loop.store %93, %1[0]
      loop.yield
    }
    func.return
  }
  func.func private @scan_0(%0: memref<?xf16>, %1: memref<?xf16>) {
    %2 = loop.constant -0.0 : f32
    loop.parallel t0 < 1 cycles = 24 {
      %3 = loop.for i0 < 6 carry(%4 = %2) {
        %5 = loop.load %0[i0] : f16
        %6 = loop.cast %5 : f32
        %7 = loop.add %4, %6 : f32
        %8 = loop.cast %7 : f16
        loop.store %8, %1[i0]
        loop.yield %7
      }
      loop.yield
    }
    func.return
  }
  func.func private @copy_0(%0: memref<?xf32>, %1: memref<?xf32>) {
    loop.parallel t0 < 1 cycles = 22 {
      loop.for r0 < 5 {
        %2 = loop.load %0[r0 * 8 + t0 * 40] : vector<8xf32>
        loop.store %2, %1[r0 * 8]
        loop.yield
      }
      loop.yield
    }
    func.return
  }
  func.func private @scatter_0(%0: memref<?xf32>, %1: memref<?xf32>, %2: memref<?xi64>, %3: memref<?xf32>) {
    loop.parallel t0 < 3 cycles = 2 {
      %4 = loop.load %2[t0] : i64
      %5 = loop.load %1[t0] : f32
      %6 = loop.load %3[v0] with %4 : f32
      %7 = loop.add %6, %5 : f32
      loop.store %7, %3[v0] with %4
      loop.yield
    }
    func.return
  }
}
