builtin.module {
  func.func @main(%0: tensor<?x?xi1, #treadle.dims<M, N>>, %1: tensor<i1>, %2: tensor<3xi1>) -> (tensor<i1>, tensor<?x?xi1, #treadle.dims<M, N>>, tensor<3xi1>, tensor<i64>, tensor<3xi1>, tensor<i64>, tensor<1x3xi1>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1", "y2", "y3", "y4", "y5", "y6"], treadle.overwrites = #treadle.ints<[-1, 0, -1, -1, 2, -1, -1]>} {
    %3 = graph.constant dense<true> : tensor<i1>
    %4, %5, %6 = loop.launch @reduce_max_0 with %0 : tensor<?x?xi1, #treadle.dims<M, N>>, tensor<i1>, tensor<1x3xi1>
    %7 = graph.constant dense<[true, false, true]> : tensor<3xi1>
    %8 = graph.constant dense<3> : tensor<i64>
    %9 = loop.launch @copy_3 with %8 : tensor<i64>
    %10, %11 = graph.while %3 carry(%12 = %9, %13 = %6) {
      %14, %15 = loop.launch @sub_gt_0 reuses = [0, -1] with %12 : tensor<i64>, tensor<i1>
      %16 = loop.launch @select_0 reuses = [1] with %2, %13, %5 : tensor<1x3xi1>
      graph.yield %15, %14, %16
    }
    %17 = loop.launch @copy_0 : tensor<3xi1>
    %18 = graph.constant dense<1> : tensor<i64>
    %19 = loop.launch @copy_3 with %18 : tensor<i64>
    %20 = graph.while %3 carry(%21 = %19) {
      %22, %23 = loop.launch @sub_gt_0 reuses = [0, -1] with %21 : tensor<i64>, tensor<i1>
      graph.yield %23, %22
    }
    %24 = loop.launch @copy_1 : tensor<i1>
    %25 = loop.launch @copy_2 with %7 : tensor<3xi1>
    %26 = loop.launch @copy_4 with %4 : tensor<?x?xi1, #treadle.dims<M, N>>
    func.return %24, %26, %25, %10, %17, %20, %11 : tensor<i1>, tensor<?x?xi1, #treadle.dims<M, N>>, tensor<3xi1>, tensor<i64>, tensor<3xi1>, tensor<i64>, tensor<1x3xi1>
  }
  func.func private @reduce_max_0(%0: memref<?xi1>, %1: memref<?xi1>, %2: memref<?xi1>, %3: memref<?xi1>) {
    %4 = loop.constant false : vector<32xi1>
    %5 = loop.holds N - (N floordiv 32) * 32 - lane - 1 : vector<32xi1>
    %6 = loop.constant false : vector<32xi1>
    %7 = loop.constant false : vector<32xi1>
    %8 = loop.holds M * N - ((M * N) floordiv 32) * 32 - lane - 1 : vector<32xi1>
    loop.parallel t0 < 1 cycles = ((M * N * 5) floordiv 48) + ((M * N + 1) floordiv 24) + 10 {
      loop.for i0 < M {
        loop.for i1 < N floordiv 32 {
          %9 = loop.load %0[N * i0 + i1 * 32] : vector<32xi1>
          %10 = loop.max %9, %4 : vector<32xi1>
          loop.store %10, %1[N * i0 + i1 * 32]
          loop.yield
        }
        loop.for i1 < min(1, N mod 32) {
          %11 = loop.load %0[(N floordiv 32) * 32 + N * i0] with %5 : vector<32xi1>
          %12 = loop.max %11, %6 : vector<32xi1>
          loop.store %12, %1[(N floordiv 32) * 32 + N * i0] with %5
          loop.yield
        }
        loop.yield
      }
      %13 = loop.for r0 < (M * N + 65504) floordiv 65536 carry(%14 = %7) {
        %15 = loop.any %14 : i1
        %16 = loop.not %15 : i1
        %17 = loop.if %16 {
          %18 = loop.for r0_0 < (min(2048, ((M * N) floordiv 32) - r0 * 2048) + 31) floordiv 32 carry(%19 = %14) {
            %20 = loop.any %19 : i1
            %21 = loop.not %20 : i1
            %22 = loop.if %21 {
              %23 = loop.for r0_0_0 < min(32, min(2048, ((M * N) floordiv 32) - r0 * 2048) - r0_0 * 32) carry(%24 = %19) {
                %25 = loop.load %0[r0 * 65536 + r0_0 * 1024 + r0_0_0 * 32] : vector<32xi1>
                %26 = loop.max %25, %24 : vector<32xi1>
                loop.yield %26
              }
              loop.yield %23
            } else {
              loop.yield %19
            } : vector<32xi1>
            loop.yield %22
          }
          loop.yield %18
        } else {
          loop.yield %14
        } : vector<32xi1>
        loop.yield %17
      }
      %27 = loop.for r0 < min(1, (M * N) mod 32) carry(%28 = %13) {
        %29 = loop.load %0[((M * N) floordiv 32) * 32] with %8 : vector<32xi1>
        %30 = loop.select %8, %29, %7 : vector<32xi1>
        %31 = loop.max %30, %28 : vector<32xi1>
        loop.yield %31
      }
      %32 = loop.shuffle %27, %27 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] : vector<16xi1>
      %33 = loop.shuffle %27, %27 [16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31] : vector<16xi1>
      %34 = loop.max %32, %33 : vector<16xi1>
      %35 = loop.shuffle %34, %34 [0, 1, 2, 3, 4, 5, 6, 7] : vector<8xi1>
      %36 = loop.shuffle %34, %34 [8, 9, 10, 11, 12, 13, 14, 15] : vector<8xi1>
      %37 = loop.max %35, %36 : vector<8xi1>
      %38 = loop.shuffle %37, %37 [0, 1, 2, 3] : vector<4xi1>
      %39 = loop.shuffle %37, %37 [4, 5, 6, 7] : vector<4xi1>
      %40 = loop.max %38, %39 : vector<4xi1>
      %41 = loop.shuffle %40, %40 [0, 1] : vector<2xi1>
      %42 = loop.shuffle %40, %40 [2, 3] : vector<2xi1>
      %43 = loop.max %41, %42 : vector<2xi1>
      %44 = loop.shuffle %43, %43 [0] : vector<1xi1>
      %45 = loop.shuffle %43, %43 [1] : vector<1xi1>
      %46 = loop.max %44, %45 : vector<1xi1>
      %47 = loop.extract %46 lane = 0 : i1
      loop.store %47, %2[0]
      %48 = loop.load %2[0] : i1
      loop.store %48, %3[0]
      %49 = loop.load %2[0] : i1
      loop.store %49, %3[1]
      %50 = loop.load %2[0] : i1
      loop.store %50, %3[2]
      loop.yield
    }
    func.return
  }
  func.func private @copy_0(%0: memref<?xi1>) {
    %1 = loop.constant true : i1
    %2 = loop.constant true : i1
    %3 = loop.constant true : i1
    loop.parallel t0 < 1 cycles = 7 {
      loop.store %1, %0[0]
      loop.store %2, %0[1]
      loop.store %3, %0[2]
      loop.yield
    }
    func.return
  }
  func.func private @copy_1(%0: memref<?xi1>) {
    %1 = loop.constant true : i1
    loop.parallel t0 < 1 cycles = 3 {
      loop.store %1, %0[0]
      loop.yield
    }
    func.return
  }
  func.func private @copy_2(%0: memref<?xi1>, %1: memref<?xi1>) {
    %2 = loop.load %0[0] : i1
    %3 = loop.load %0[1] : i1
    %4 = loop.load %0[2] : i1
    loop.parallel t0 < 1 cycles = 10 {
      loop.store %2, %1[0]
      loop.store %3, %1[1]
      loop.store %4, %1[2]
      loop.yield
    }
    func.return
  }
  func.func private @sub_gt_0(%0: memref<?xi64>, %1: memref<?xi64>, %2: memref<?xi1>) {
    %3 = loop.constant 1 : i64
    %4 = loop.constant 0 : i64
    loop.parallel t0 < 1 cycles = 9 {
      %5 = loop.load %1[0] : i64
      %6 = loop.sub %5, %3 : i64
      loop.store %6, %1[0]
      %7 = loop.load %1[0] : i64
      %8 = loop.gt %7, %4 : i1
      loop.store %8, %2[0]
      loop.yield
    }
    func.return
  }
  func.func private @select_0(%0: memref<?xi1>, %1: memref<?xi1>, %2: memref<?xi1>, %3: memref<?xi1>) {
    %4 = loop.load %0[0] : i1
    %5 = loop.load %2[0] : i1
    %6 = loop.load %0[1] : i1
    %7 = loop.load %2[0] : i1
    %8 = loop.load %0[2] : i1
    %9 = loop.load %2[0] : i1
    loop.parallel t0 < 1 cycles = 19 {
      %10 = loop.load %3[0] : i1
      %11 = loop.select %4, %10, %5 : i1
      loop.store %11, %3[0]
      %12 = loop.load %3[1] : i1
      %13 = loop.select %6, %12, %7 : i1
      loop.store %13, %3[1]
      %14 = loop.load %3[2] : i1
      %15 = loop.select %8, %14, %9 : i1
      loop.store %15, %3[2]
      loop.yield
    }
    func.return
  }
  func.func private @copy_3(%0: memref<?xi64>, %1: memref<?xi64>) {
    loop.parallel t0 < 1 cycles = 3 {
      %2 = loop.load %0[t0] : i64
      loop.store %2, %1[0]
      loop.yield
    }
    func.return
  }
  func.func private @copy_4(%0: memref<?xi1>, %1: memref<?xi1>) {
    loop.parallel t0 < (M * N + 2047) floordiv 2048 cycles = (min(2048, M * N) floordiv 8) + 2 {
      loop.for r0 < min(2048, M * N - t0 * 2048) floordiv 32 {
        %2 = loop.load %0[r0 * 32 + t0 * 2048] : vector<32xi1>
        loop.store %2, %1[r0 * 32 + t0 * 2048]
        loop.yield
      }
      loop.for r0 < min(2048, M * N - t0 * 2048) - (min(2048, M * N - t0 * 2048) floordiv 32) * 32 {
        %3 = loop.load %0[(min(2048, M * N - t0 * 2048) floordiv 32) * 32 + r0 + t0 * 2048] : i1
        loop.store %3, %1[(min(2048, M * N - t0 * 2048) floordiv 32) * 32 + r0 + t0 * 2048]
        loop.yield
      }
      loop.yield
    }
    func.return
  }
}
