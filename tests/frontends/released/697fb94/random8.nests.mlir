builtin.module {
  func.func @main(%0: tensor<2x3xf32>, %1: tensor<f32>, %2: tensor<ui16>) -> (tensor<3x6xf32>, tensor<i1>, tensor<3x6xi64>, tensor<3x6xf32>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1", "y2", "y3"]} {
    %3 = graph.constant dense<[[-1.0, 1.0, -0.0, 2.0, -1.0, -0.0]]> : tensor<1x6xf32>
    %4, %5, %6 = loop.launch @asinh_max_0 with %1, %3 : tensor<3x6xf32>, tensor<3x6xf32>, tensor<1x6xf32>
    %7 = loop.launch @update_slice_0 reuses = [0] with %5, %6 : tensor<3x6xf32>
    %8 = loop.launch @gt_0 with %2 : tensor<i1>
    %9 = loop.launch @scan_0 with %4 : tensor<3x6xf32>
    %10 = loop.launch @argsort_0 with %9 : tensor<3x6xi64>
    %11 = loop.launch @copy_0 with %10, %9 : tensor<3x6xf32>
    func.return %7, %8, %10, %11 : tensor<3x6xf32>, tensor<i1>, tensor<3x6xi64>, tensor<3x6xf32>
  }
  func.func private @asinh_max_0(%0: memref<?xf32>, %1: memref<?xf32>, %2: memref<?xf32>, %3: memref<?xf32>, %4: memref<?xf32>) {
    %5 = loop.load %0[0] : f32
    %6 = loop.vector %5 : vector<18xf32>
    %7 = loop.asinh %5 : f32
    %8 = loop.constant 1.0 : f32
    %9 = loop.max %7, %8 : f32
    %10 = loop.vector %9 : vector<18xf32>
    %11 = loop.load %1[0] : vector<6xf32>
    loop.parallel t0 < 1 cycles = 75 {
      loop.store %6, %2[0]
      loop.store %10, %3[0]
      %12 = loop.load %3[6] : vector<8xf32>
      %13 = loop.shuffle %12, %12 [0, 1, 2, 3, 4, 5] : vector<6xf32>
      %14 = loop.max %13, %11 : vector<6xf32>
      loop.store %14, %4[0]
      loop.yield
    }
    func.return
  }
  func.func private @gt_0(%0: memref<?xui16>, %1: memref<?xi1>) {
    %2 = loop.constant 7 : ui16
    %3 = loop.load %0[0] : ui16
    %4 = loop.gt %2, %3 : i1
    loop.parallel t0 < 1 cycles = 5 {
      loop.store %4, %1[0]
      loop.yield
    }
    func.return
  }
  func.func private @copy_0(%0: memref<?xi64>, %1: memref<?xf32>, %2: memref<?xf32>) {
    %3 = loop.load %0[0] : vector<16xi64>
    %4 = loop.cast %3 : vector<16xi32>
    %5 = loop.constant 6 : vector<16xi32>
    %6 = loop.mul %4, %5 : vector<16xi32>
    %7 = loop.index lane mod 6 : vector<16xi32>
    %8 = loop.add %7, %6 : vector<16xi32>
    %9 = loop.gather %1, %8 : vector<16xf32>
    %10 = loop.load %0[16] : vector<2xi64>
    %11 = loop.cast %10 : vector<2xi32>
    %12 = loop.constant 6 : vector<2xi32>
    %13 = loop.mul %11, %12 : vector<2xi32>
    %14 = loop.index lane + 4 : vector<2xi32>
    %15 = loop.add %14, %13 : vector<2xi32>
    %16 = loop.gather %1, %15 : vector<2xf32>
    loop.parallel t0 < 1 cycles = 7 {
      loop.store %9, %2[0]
      loop.store %16, %2[16]
      loop.yield
    }
    func.return
  }
  func.func private @update_slice_0(%0: memref<?xf32>, %1: memref<?xf32>, %2: memref<?xf32>) {
    loop.parallel t0 < 1 cycles = 5 {
      loop.for r0 < 6 {
        %3 = loop.load %1[r0 + t0 * 6] : f32
        loop.store %3, %2[r0 + 6]
        loop.yield
      }
      loop.yield
    }
    func.return
  }
  func.func private @scan_0(%0: memref<?xf32>, %1: memref<?xf32>) {
    %2 = loop.constant -0.0 : vector<6xf32>
    %3 = loop.load %0[0] : vector<6xf32>
    %4 = loop.add %2, %3 : vector<6xf32>
    %5 = loop.load %0[6] : vector<6xf32>
    %6 = loop.add %4, %5 : vector<6xf32>
    %7 = loop.load %0[12] : vector<6xf32>
    %8 = loop.add %6, %7 : vector<6xf32>
    loop.parallel t0 < 1 cycles = 12 {
      loop.store %4, %1[0]
      loop.store %6, %1[6]
      loop.store %8, %1[12]
      loop.yield
    }
    func.return
  }
  func.func private @argsort_0(%0: memref<?xf32>, %1: memref<?xi64>) {
    %2 = loop.alloc 10 : memref<?xi64>
    %3 = loop.constant 9223372036854775807 : vector<4xi64>
    %4 = loop.constant 0.0 : f32
    %5 = loop.constant 31 : i32
    %6 = loop.constant 2147483647 : i32
    %7 = loop.constant 32 : i64
    %8 = loop.constant 0 : i64
    %9 = loop.constant 4294967295 : i64
    %10 = loop.constant 4294967295 : i64
    %11 = loop.constant 4294967295 : i64
    loop.parallel t0 < 6 cycles = 32 {
      loop.store %3, %2[0]
      loop.for r0 < 3 {
        %12 = loop.load %0[r0 * 6 + t0] : f32
        %13 = loop.add %12, %4 : f32
        %14 = loop.bitcast %13 : i32
        %15 = loop.shr %14, %5 : i32
        %16 = loop.and %15, %6 : i32
        %17 = loop.xor %14, %16 : i32
        %18 = loop.ne %13, %13 : i1
        %19 = loop.select %18, %6, %17 : i32
        %20 = loop.index r0 : i64
        %21 = loop.cast %19 : i64
        %22 = loop.shl %21, %7 : i64
        %23 = loop.or %22, %20 : i64
        loop.store %23, %2[r0]
        loop.yield
      }
      %24 = loop.load %2[0] : vector<2xi64>
      %25 = loop.load %2[2] : vector<2xi64>
      %26 = loop.shuffle %24, %25 [2, 3] : vector<2xi64>
      %27 = loop.min %24, %26 : vector<2xi64>
      %28 = loop.max %24, %26 : vector<2xi64>
      %29 = loop.shuffle %27, %28 [0, 2] : vector<2xi64>
      %30 = loop.shuffle %27, %28 [3, 1] : vector<2xi64>
      %31 = loop.min %29, %30 : vector<2xi64>
      %32 = loop.max %29, %30 : vector<2xi64>
      %33 = loop.shuffle %31, %32 [0, 2] : vector<2xi64>
      %34 = loop.shuffle %31, %32 [1, 3] : vector<2xi64>
      %35 = loop.min %33, %34 : vector<2xi64>
      %36 = loop.max %33, %34 : vector<2xi64>
      %37 = loop.shuffle %35, %36 [0, 2] : vector<2xi64>
      %38 = loop.shuffle %35, %36 [1, 3] : vector<2xi64>
      loop.store %37, %2[0]
      loop.store %38, %2[2]
      %39 = loop.load %2[v0] with %8 : i64
      %40 = loop.and %39, %9 : i64
      loop.store %40, %1[t0]
      %41 = loop.load %2[v0 + 1] with %8 : i64
      %42 = loop.and %41, %10 : i64
      loop.store %42, %1[t0 + 6]
      %43 = loop.load %2[v0 + 2] with %8 : i64
      %44 = loop.and %43, %11 : i64
      loop.store %44, %1[t0 + 12]
      loop.yield
    }
    func.return
  }
}
