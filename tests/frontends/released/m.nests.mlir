builtin.module {
  func.func @main(%x: tensor<2x9xf32>, %ids: tensor<3xi64>) -> tensor<2x3xf32> attributes {treadle.hints = #treadle.axes<[k: 1]>} {
    %w = graph.constant file<"m.graph.mlir.weights", 0> : tensor<9x8xf32>
    %scores = loop.launch @dot_reduce_max_reduce_add_0 with %x, %w : tensor<2x8xf32>
    %sums = loop.launch @scan_0 with %scores : tensor<2x8xf32>
    %0 = loop.launch @reduce_max_max_ge_0 with %ids : tensor<i64>
    loop.check %0 limit = 8
    %picked = loop.launch @lt_add_select_0 with %ids, %sums : tensor<2x3xf32>
    %1 = loop.launch @copy_0 with %picked : tensor<2x3xf32>
    %y = graph.for k < 2 carry(%a = %1) {
      %b = loop.launch @add_0 reuses = [0] with %a, %picked : tensor<2x3xf32>
      graph.yield %b
    }
    func.return %y : tensor<2x3xf32>
  }
  func.func private @dot_reduce_max_reduce_add_0(%x: memref<?xf32>, %w: memref<?xf32>, %scores: memref<?xf32>) {
    %0 = loop.alloc 32 : memref<?xf32>
    %1 = loop.alloc 18 : memref<?xf32>
    %2 = loop.alloc 32 : memref<?xf32>
    %3 = loop.alloc 18 : memref<?xf32>
    %4 = loop.constant 0.0 : vector<8xf32>
    %5 = loop.load %x[0] : f32
    %6 = loop.load %x[1] : f32
    %7 = loop.load %x[2] : f32
    %8 = loop.load %x[3] : f32
    %9 = loop.load %x[4] : f32
    %10 = loop.load %x[5] : f32
    %11 = loop.load %x[6] : f32
    %12 = loop.load %x[7] : f32
    %13 = loop.load %x[8] : f32
    %14 = loop.load %x[9] : f32
    %15 = loop.load %x[10] : f32
    %16 = loop.load %x[11] : f32
    %17 = loop.load %x[12] : f32
    %18 = loop.load %x[13] : f32
    %19 = loop.load %x[14] : f32
    %20 = loop.load %x[15] : f32
    %21 = loop.load %x[16] : f32
    %22 = loop.load %x[17] : f32
    %23 = loop.load %w[0] : vector<8xf32>
    %24 = loop.load %w[8] : vector<8xf32>
    %25 = loop.load %w[16] : vector<8xf32>
    %26 = loop.load %w[24] : vector<8xf32>
    %27 = loop.load %w[32] : vector<8xf32>
    %28 = loop.load %w[40] : vector<8xf32>
    %29 = loop.load %w[48] : vector<8xf32>
    %30 = loop.load %w[56] : vector<8xf32>
    %31 = loop.load %w[64] : vector<8xf32>
    %32 = loop.vector %5 : vector<8xf32>
    %33 = loop.fma %32, %23, %4 : vector<8xf32>
    %34 = loop.vector %6 : vector<8xf32>
    %35 = loop.fma %34, %24, %33 : vector<8xf32>
    %36 = loop.vector %7 : vector<8xf32>
    %37 = loop.fma %36, %25, %35 : vector<8xf32>
    %38 = loop.vector %8 : vector<8xf32>
    %39 = loop.fma %38, %26, %37 : vector<8xf32>
    %40 = loop.vector %9 : vector<8xf32>
    %41 = loop.fma %40, %27, %39 : vector<8xf32>
    %42 = loop.vector %10 : vector<8xf32>
    %43 = loop.fma %42, %28, %41 : vector<8xf32>
    %44 = loop.vector %11 : vector<8xf32>
    %45 = loop.fma %44, %29, %43 : vector<8xf32>
    %46 = loop.vector %12 : vector<8xf32>
    %47 = loop.fma %46, %30, %45 : vector<8xf32>
    %48 = loop.vector %13 : vector<8xf32>
    %49 = loop.fma %48, %31, %47 : vector<8xf32>
    %50 = loop.vector %14 : vector<8xf32>
    %51 = loop.fma %50, %23, %4 : vector<8xf32>
    %52 = loop.vector %15 : vector<8xf32>
    %53 = loop.fma %52, %24, %51 : vector<8xf32>
    %54 = loop.vector %16 : vector<8xf32>
    %55 = loop.fma %54, %25, %53 : vector<8xf32>
    %56 = loop.vector %17 : vector<8xf32>
    %57 = loop.fma %56, %26, %55 : vector<8xf32>
    %58 = loop.vector %18 : vector<8xf32>
    %59 = loop.fma %58, %27, %57 : vector<8xf32>
    %60 = loop.vector %19 : vector<8xf32>
    %61 = loop.fma %60, %28, %59 : vector<8xf32>
    %62 = loop.vector %20 : vector<8xf32>
    %63 = loop.fma %62, %29, %61 : vector<8xf32>
    %64 = loop.vector %21 : vector<8xf32>
    %65 = loop.fma %64, %30, %63 : vector<8xf32>
    %66 = loop.vector %22 : vector<8xf32>
    %67 = loop.fma %66, %31, %65 : vector<8xf32>
    %68 = loop.constant -inf : vector<8xf32>
    %69 = loop.constant 1.0 : f32
    loop.parallel t0 < 1 cycles = 79 {
      loop.prefetch %w[72] level = 2
      loop.prefetch %w[88] level = 2
      loop.prefetch %w[104] level = 2
      loop.prefetch %w[120] level = 2
      loop.prefetch %w[136] level = 2
      loop.store %49, %0[0]
      loop.store %67, %0[8]
      %70 = loop.load %0[0] : vector<8xf32>
      %71 = loop.load %0[8] : vector<8xf32>
      %72 = loop.max %70, %68 : vector<8xf32>
      %73 = loop.max %71, %68 : vector<8xf32>
      %74 = loop.shuffle %72, %72 [0, 1, 2, 3] : vector<4xf32>
      %75 = loop.shuffle %72, %72 [4, 5, 6, 7] : vector<4xf32>
      %76 = loop.max %74, %75 : vector<4xf32>
      %77 = loop.shuffle %76, %76 [0, 1] : vector<2xf32>
      %78 = loop.shuffle %76, %76 [2, 3] : vector<2xf32>
      %79 = loop.max %77, %78 : vector<2xf32>
      %80 = loop.shuffle %79, %79 [0] : vector<1xf32>
      %81 = loop.shuffle %79, %79 [1] : vector<1xf32>
      %82 = loop.max %80, %81 : vector<1xf32>
      %83 = loop.extract %82 lane = 0 : f32
      %84 = loop.shuffle %73, %73 [0, 1, 2, 3] : vector<4xf32>
      %85 = loop.shuffle %73, %73 [4, 5, 6, 7] : vector<4xf32>
      %86 = loop.max %84, %85 : vector<4xf32>
      %87 = loop.shuffle %86, %86 [0, 1] : vector<2xf32>
      %88 = loop.shuffle %86, %86 [2, 3] : vector<2xf32>
      %89 = loop.max %87, %88 : vector<2xf32>
      %90 = loop.shuffle %89, %89 [0] : vector<1xf32>
      %91 = loop.shuffle %89, %89 [1] : vector<1xf32>
      %92 = loop.max %90, %91 : vector<1xf32>
      %93 = loop.extract %92 lane = 0 : f32
      loop.store %83, %1[0]
      loop.store %93, %1[1]
      %94 = loop.load %1[0] : f32
      %95 = loop.load %1[1] : f32
      %96 = loop.vector %94 : vector<8xf32>
      %97 = loop.sub %70, %96 : vector<8xf32>
      %98 = loop.vector %95 : vector<8xf32>
      %99 = loop.sub %71, %98 : vector<8xf32>
      %100 = loop.exp %97 : vector<8xf32>
      %101 = loop.exp %99 : vector<8xf32>
      loop.store %100, %2[0]
      loop.store %101, %2[8]
      %102 = loop.add %100, %4 : vector<8xf32>
      %103 = loop.add %101, %4 : vector<8xf32>
      %104 = loop.shuffle %102, %102 [0, 1, 2, 3] : vector<4xf32>
      %105 = loop.shuffle %102, %102 [4, 5, 6, 7] : vector<4xf32>
      %106 = loop.add %104, %105 : vector<4xf32>
      %107 = loop.shuffle %106, %106 [0, 1] : vector<2xf32>
      %108 = loop.shuffle %106, %106 [2, 3] : vector<2xf32>
      %109 = loop.add %107, %108 : vector<2xf32>
      %110 = loop.shuffle %109, %109 [0] : vector<1xf32>
      %111 = loop.shuffle %109, %109 [1] : vector<1xf32>
      %112 = loop.add %110, %111 : vector<1xf32>
      %113 = loop.extract %112 lane = 0 : f32
      %114 = loop.shuffle %103, %103 [0, 1, 2, 3] : vector<4xf32>
      %115 = loop.shuffle %103, %103 [4, 5, 6, 7] : vector<4xf32>
      %116 = loop.add %114, %115 : vector<4xf32>
      %117 = loop.shuffle %116, %116 [0, 1] : vector<2xf32>
      %118 = loop.shuffle %116, %116 [2, 3] : vector<2xf32>
      %119 = loop.add %117, %118 : vector<2xf32>
      %120 = loop.shuffle %119, %119 [0] : vector<1xf32>
      %121 = loop.shuffle %119, %119 [1] : vector<1xf32>
      %122 = loop.add %120, %121 : vector<1xf32>
      %123 = loop.extract %122 lane = 0 : f32
      %124 = loop.div %69, %113 : f32
      %125 = loop.div %69, %123 : f32
      loop.store %124, %3[0]
      loop.store %125, %3[1]
      %126 = loop.load %2[0] : vector<8xf32>
      %127 = loop.load %3[0] : f32
      %128 = loop.vector %127 : vector<8xf32>
      %129 = loop.mul %126, %128 : vector<8xf32>
      loop.store %129, %scores[0]
      %130 = loop.load %2[8] : vector<8xf32>
      %131 = loop.load %3[1] : f32
      %132 = loop.vector %131 : vector<8xf32>
      %133 = loop.mul %130, %132 : vector<8xf32>
      loop.store %133, %scores[8]
      loop.yield
    }
    func.return
  }
  func.func private @reduce_max_max_ge_0(%ids: memref<?xi64>, %0: memref<?xi64>) {
    %1 = loop.constant -9223372036854775808 : vector<3xi64>
    %2 = loop.load %ids[0] : vector<3xi64>
    %3 = loop.constant -8 : vector<3xi64>
    %4 = loop.ge %2, %3 : vector<3xi1>
    %5 = loop.constant 8 : vector<3xi64>
    %6 = loop.lt %2, %5 : vector<3xi1>
    %7 = loop.constant -9223372036854775807 : vector<3xi64>
    %8 = loop.max %2, %7 : vector<3xi64>
    %9 = loop.and %4, %6 : vector<3xi1>
    %10 = loop.select %9, %1, %8 : vector<3xi64>
    %11 = loop.max %10, %1 : vector<3xi64>
    %12 = loop.shuffle %11, %1 [0, 1, 2, 3] : vector<4xi64>
    %13 = loop.shuffle %12, %12 [0, 1] : vector<2xi64>
    %14 = loop.shuffle %12, %12 [2, 3] : vector<2xi64>
    %15 = loop.max %13, %14 : vector<2xi64>
    %16 = loop.shuffle %15, %15 [0] : vector<1xi64>
    %17 = loop.shuffle %15, %15 [1] : vector<1xi64>
    %18 = loop.max %16, %17 : vector<1xi64>
    %19 = loop.extract %18 lane = 0 : i64
    loop.parallel t0 < 1 cycles = 5 {
      loop.store %19, %0[0]
      loop.yield
    }
    func.return
  }
  func.func private @lt_add_select_0(%ids: memref<?xi64>, %sums: memref<?xf32>, %picked: memref<?xf32>) {
    %0 = loop.load %ids[0] : i64
    %1 = loop.constant 0 : i64
    %2 = loop.lt %0, %1 : i1
    %3 = loop.constant 8 : i64
    %4 = loop.add %0, %3 : i64
    %5 = loop.select %2, %4, %0 : i64
    %6 = loop.load %ids[1] : i64
    %7 = loop.constant 0 : i64
    %8 = loop.lt %6, %7 : i1
    %9 = loop.constant 8 : i64
    %10 = loop.add %6, %9 : i64
    %11 = loop.select %8, %10, %6 : i64
    %12 = loop.load %ids[2] : i64
    %13 = loop.constant 0 : i64
    %14 = loop.lt %12, %13 : i1
    %15 = loop.constant 8 : i64
    %16 = loop.add %12, %15 : i64
    %17 = loop.select %14, %16, %12 : i64
    loop.parallel t0 < 1 cycles = 43 {
      loop.for i0 < 2 {
        %18 = loop.load %sums[i0 * 8 + v0] with %5 : f32
        loop.store %18, %picked[i0 * 3]
        %19 = loop.load %sums[i0 * 8 + v0] with %11 : f32
        loop.store %19, %picked[i0 * 3 + 1]
        %20 = loop.load %sums[i0 * 8 + v0] with %17 : f32
        loop.store %20, %picked[i0 * 3 + 2]
        loop.yield
      }
      loop.yield
    }
    func.return
  }
  func.func private @add_0(%a: memref<?xf32>, %picked: memref<?xf32>, %b: memref<?xf32>) {
    %0 = loop.load %picked[0] : vector<6xf32>
    loop.parallel t0 < 1 cycles = 3 {
      %1 = loop.load %b[0] : vector<6xf32>
      %2 = loop.add %1, %0 : vector<6xf32>
      loop.store %2, %b[0]
      loop.yield
    }
    func.return
  }
  func.func private @scan_0(%0: memref<?xf32>, %1: memref<?xf32>) {
    %2 = loop.constant -0.0 : f32
    loop.parallel t0 < 1 cycles = 32 {
      %3, %4 = loop.for i0 < 8 carry(%5 = %2, %6 = %2) {
        %7 = loop.load %0[i0] : f32
        %8 = loop.load %0[i0 + 8] : f32
        %9 = loop.add %5, %7 : f32
        %10 = loop.add %6, %8 : f32
        loop.store %9, %1[i0]
        loop.store %10, %1[i0 + 8]
        loop.yield %9, %10
      }
      loop.yield
    }
    func.return
  }
  func.func private @copy_0(%0: memref<?xf32>, %1: memref<?xf32>) {
    loop.parallel t0 < 1 cycles = 5 {
      loop.for r0 < 6 {
        %2 = loop.load %0[r0 + t0 * 6] : f32
        loop.store %2, %1[r0]
        loop.yield
      }
      loop.yield
    }
    func.return
  }
}
