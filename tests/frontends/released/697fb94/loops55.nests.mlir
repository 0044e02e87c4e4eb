builtin.module {
  func.func @main(%0: tensor<?x?xi32, #treadle.dims<N, N>>, %1: tensor<?x?xi32, #treadle.dims<N, N>>) -> (tensor<?x?xi32, #treadle.dims<N, N>>, tensor<?x?xi32, #treadle.dims<N, N>>, tensor<?x?xi32, #treadle.dims<N, N>>) attributes {treadle.inputs = ["x", "y"], treadle.outputs = ["a", "b", "c"]} {
    %2 = loop.launch @reduce_add_0 with %1 : tensor<?xi32, #treadle.dims<N>>
    %3, %4 = loop.launch @reduce_add_mod_sub_0 with %1, %2 : tensor<?x?xi32, #treadle.dims<N, N>>, tensor<?xi32, #treadle.dims<N>>
    %5 = loop.launch @reduce_max_max_ge_0 with %4 : tensor<i64>
    loop.check %5 limit = N
    %6 = loop.launch @copy_1 with %1 : tensor<?x?xi32, #treadle.dims<N, N>>
    %7 = loop.launch @scatter_0 reuses = [0] with %6, %1, %4 : tensor<?x?xi32, #treadle.dims<N, N>>
    %8 = loop.launch @copy_0 with %0 : tensor<?x?xi32, #treadle.dims<N, N>>
    %9 = loop.launch @copy_0 with %1 : tensor<?x?xi32, #treadle.dims<N, N>>
    func.return %8, %3, %9 : tensor<?x?xi32, #treadle.dims<N, N>>, tensor<?x?xi32, #treadle.dims<N, N>>, tensor<?x?xi32, #treadle.dims<N, N>>
  }
  func.func private @reduce_add_0(%0: memref<?xi32>, %1: memref<?xi32>) {
    %2 = loop.constant 0 : vector<32xi32>
    %3 = loop.constant 0 : vector<32xi32>
    loop.parallel t0 < (N + 127) floordiv 128 cycles = ((N * 64) floordiv 3) + 33 {
      loop.for i0 < min(128, N - t0 * 128) floordiv 32 {
        %4 = loop.for r0 < N carry(%5 = %2) {
          %6 = loop.load %0[N * r0 + i0 * 32 + t0 * 128] : vector<32xi32>
          %7 = loop.add %6, %5 : vector<32xi32>
          loop.yield %7
        }
        loop.store %4, %1[i0 * 32 + t0 * 128]
        loop.yield
      }
      %8 = loop.holds min(128, N - t0 * 128) - (min(128, N - t0 * 128) floordiv 32) * 32 - lane - 1 : vector<32xi1>
      loop.for i0 < min(1, min(128, N - t0 * 128) mod 32) {
        %9 = loop.for r0 < N carry(%10 = %3) {
          %11 = loop.load %0[(min(128, N - t0 * 128) floordiv 32) * 32 + N * r0 + t0 * 128] with %8 : vector<32xi32>
          %12 = loop.add %11, %10 : vector<32xi32>
          loop.yield %12
        }
        loop.store %9, %1[(min(128, N - t0 * 128) floordiv 32) * 32 + t0 * 128] with %8
        loop.yield
      }
      loop.yield
    }
    func.return
  }
  func.func private @reduce_add_mod_sub_0(%0: memref<?xi32>, %1: memref<?xi32>, %2: memref<?xi32>, %3: memref<?xi32>) {
    %4 = loop.constant 0 : vector<32xi32>
    %5 = loop.holds N - (N floordiv 32) * 32 - lane - 1 : vector<32xi1>
    %6 = loop.constant 3 : i32
    loop.parallel t0 < (N + 7) floordiv 8 cycles = ((N * 10) floordiv 3) + ((N * 4) floordiv 3) + 23 {
      loop.for i0 < min(8, N - t0 * 8) {
        %7 = loop.for r0 < N floordiv 32 carry(%8 = %4) {
          %9 = loop.load %0[N * i0 + N * t0 * 8 + r0 * 32] : vector<32xi32>
          %10 = loop.load %1[r0 * 32] : vector<32xi32>
          %11 = loop.sub %9, %10 : vector<32xi32>
          loop.store %11, %2[N * i0 + N * t0 * 8 + r0 * 32]
          %12 = loop.add %11, %8 : vector<32xi32>
          loop.yield %12
        }
        %13 = loop.for r0 < min(1, N mod 32) carry(%14 = %7) {
          %15 = loop.load %0[(N floordiv 32) * 32 + N * i0 + N * t0 * 8] with %5 : vector<32xi32>
          %16 = loop.load %1[(N floordiv 32) * 32] with %5 : vector<32xi32>
          %17 = loop.sub %15, %16 : vector<32xi32>
          loop.store %17, %2[(N floordiv 32) * 32 + N * i0 + N * t0 * 8] with %5
          %18 = loop.select %5, %17, %4 : vector<32xi32>
          %19 = loop.add %18, %14 : vector<32xi32>
          loop.yield %19
        }
        %20 = loop.shuffle %13, %13 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] : vector<16xi32>
        %21 = loop.shuffle %13, %13 [16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31] : vector<16xi32>
        %22 = loop.add %20, %21 : vector<16xi32>
        %23 = loop.shuffle %22, %22 [0, 1, 2, 3, 4, 5, 6, 7] : vector<8xi32>
        %24 = loop.shuffle %22, %22 [8, 9, 10, 11, 12, 13, 14, 15] : vector<8xi32>
        %25 = loop.add %23, %24 : vector<8xi32>
        %26 = loop.shuffle %25, %25 [0, 1, 2, 3] : vector<4xi32>
        %27 = loop.shuffle %25, %25 [4, 5, 6, 7] : vector<4xi32>
        %28 = loop.add %26, %27 : vector<4xi32>
        %29 = loop.shuffle %28, %28 [0, 1] : vector<2xi32>
        %30 = loop.shuffle %28, %28 [2, 3] : vector<2xi32>
        %31 = loop.add %29, %30 : vector<2xi32>
        %32 = loop.shuffle %31, %31 [0] : vector<1xi32>
        %33 = loop.shuffle %31, %31 [1] : vector<1xi32>
        %34 = loop.add %32, %33 : vector<1xi32>
        %35 = loop.extract %34 lane = 0 : i32
        %36 = loop.mod %35, %6 : i32
        loop.store %36, %3[i0 + t0 * 8]
        loop.yield
      }
      loop.yield
    }
    func.return
  }
  func.func private @reduce_max_max_ge_0(%0: memref<?xi32>, %1: memref<?xi64>) {
    %2 = loop.alloc ((N + 4095) floordiv 4096) + 8 : memref<?xi64>
    %3 = loop.constant -9223372036854775808 : vector<16xi64>
    %4 = loop.index -N : i64
    %5 = loop.vector %4 : vector<16xi64>
    %6 = loop.index N : i64
    %7 = loop.vector %6 : vector<16xi64>
    %8 = loop.constant -9223372036854775807 : vector<16xi64>
    %9 = loop.index -N : i64
    %10 = loop.vector %9 : vector<16xi64>
    %11 = loop.index N : i64
    %12 = loop.vector %11 : vector<16xi64>
    %13 = loop.constant -9223372036854775807 : vector<16xi64>
    %14 = loop.constant -9223372036854775808 : i64
    loop.parallel t0 < 1 cycles = ((((N + 4095) floordiv 4096) * 3 + ((N + 4095) floordiv 4096) * min(4096, N) * 11) floordiv 6) + ((N + 4095) floordiv 4096) * 2 + 4 {
      loop.for i0 < (N + 4095) floordiv 4096 {
        %15 = loop.for r0 < min(4096, N - i0 * 4096) floordiv 16 carry(%16 = %3) {
          %17 = loop.load %0[i0 * 4096 + r0 * 16] : vector<16xi32>
          %18 = loop.cast %17 : vector<16xi64>
          %19 = loop.ge %18, %5 : vector<16xi1>
          %20 = loop.lt %18, %7 : vector<16xi1>
          %21 = loop.max %18, %8 : vector<16xi64>
          %22 = loop.and %19, %20 : vector<16xi1>
          %23 = loop.select %22, %3, %21 : vector<16xi64>
          %24 = loop.max %23, %16 : vector<16xi64>
          loop.yield %24
        }
        %25 = loop.holds min(4096, N - i0 * 4096) - (min(4096, N - i0 * 4096) floordiv 16) * 16 - lane - 1 : vector<16xi1>
        %26 = loop.for r0 < min(1, min(4096, N - i0 * 4096) mod 16) carry(%27 = %15) {
          %28 = loop.load %0[(min(4096, N - i0 * 4096) floordiv 16) * 16 + i0 * 4096] with %25 : vector<16xi32>
          %29 = loop.cast %28 : vector<16xi64>
          %30 = loop.ge %29, %10 : vector<16xi1>
          %31 = loop.lt %29, %12 : vector<16xi1>
          %32 = loop.max %29, %13 : vector<16xi64>
          %33 = loop.and %30, %31 : vector<16xi1>
          %34 = loop.select %33, %3, %32 : vector<16xi64>
          %35 = loop.select %25, %34, %3 : vector<16xi64>
          %36 = loop.max %35, %27 : vector<16xi64>
          loop.yield %36
        }
        %37 = loop.shuffle %26, %26 [0, 1, 2, 3, 4, 5, 6, 7] : vector<8xi64>
        %38 = loop.shuffle %26, %26 [8, 9, 10, 11, 12, 13, 14, 15] : vector<8xi64>
        %39 = loop.max %37, %38 : vector<8xi64>
        %40 = loop.shuffle %39, %39 [0, 1, 2, 3] : vector<4xi64>
        %41 = loop.shuffle %39, %39 [4, 5, 6, 7] : vector<4xi64>
        %42 = loop.max %40, %41 : vector<4xi64>
        %43 = loop.shuffle %42, %42 [0, 1] : vector<2xi64>
        %44 = loop.shuffle %42, %42 [2, 3] : vector<2xi64>
        %45 = loop.max %43, %44 : vector<2xi64>
        %46 = loop.shuffle %45, %45 [0] : vector<1xi64>
        %47 = loop.shuffle %45, %45 [1] : vector<1xi64>
        %48 = loop.max %46, %47 : vector<1xi64>
        %49 = loop.extract %48 lane = 0 : i64
        loop.store %49, %2[i0]
        loop.yield
      }
      %50 = loop.for r0 < (N + 4095) floordiv 4096 carry(%51 = %14) {
        %52 = loop.load %2[r0] : i64
        %53 = loop.max %52, %51 : i64
        loop.yield %53
      }
      loop.store %50, %1[0]
      loop.yield
    }
    func.return
  }
  func.func private @copy_0(%0: memref<?xi32>, %1: memref<?xi32>) {
    loop.parallel t0 < ((N + 1) floordiv 2) * ((N + 127) floordiv 128) cycles = 65 {
      loop.for i0 < min(2, N - (t0 floordiv ((N + 127) floordiv 128)) * 2) {
        loop.for i1 < min(128, N - (t0 mod ((N + 127) floordiv 128)) * 128) floordiv 32 {
          %2 = loop.load %0[(t0 floordiv ((N + 127) floordiv 128)) * N * 2 + N * i0 + i1 * 32 + t0 * 128 - ((N + 127) floordiv 128) * (t0 floordiv ((N + 127) floordiv 128)) * 128] : vector<32xi32>
          loop.store %2, %1[(t0 floordiv ((N + 127) floordiv 128)) * N * 2 + N * i0 + i1 * 32 + t0 * 128 - ((N + 127) floordiv 128) * (t0 floordiv ((N + 127) floordiv 128)) * 128]
          loop.yield
        }
        loop.for i1 < min(1, min(128, N - (t0 mod ((N + 127) floordiv 128)) * 128) mod 32) {
          %3 = loop.holds min(128, N - (t0 mod ((N + 127) floordiv 128)) * 128) - (min(128, N - (t0 mod ((N + 127) floordiv 128)) * 128) floordiv 32) * 32 - lane - 1 : vector<32xi1>
          %4 = loop.load %0[(min(128, N - (t0 mod ((N + 127) floordiv 128)) * 128) floordiv 32) * 32 + (t0 floordiv ((N + 127) floordiv 128)) * N * 2 + N * i0 + t0 * 128 - ((N + 127) floordiv 128) * (t0 floordiv ((N + 127) floordiv 128)) * 128] with %3 : vector<32xi32>
          loop.store %4, %1[(min(128, N - (t0 mod ((N + 127) floordiv 128)) * 128) floordiv 32) * 32 + (t0 floordiv ((N + 127) floordiv 128)) * N * 2 + N * i0 + t0 * 128 - ((N + 127) floordiv 128) * (t0 floordiv ((N + 127) floordiv 128)) * 128] with %3
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    func.return
  }
  func.func private @copy_1(%0: memref<?xi32>, %1: memref<?xi32>) {
    loop.parallel t0 < (N * N + 511) floordiv 512 cycles = (min(512, N * N) floordiv 2) + 2 {
      loop.for r0 < min(512, N * N - t0 * 512) floordiv 8 {
        %2 = loop.load %0[r0 * 8 + t0 * 512] : vector<8xi32>
        loop.store %2, %1[r0 * 8 + t0 * 512]
        loop.yield
      }
      loop.for r0 < min(512, N * N - t0 * 512) - (min(512, N * N - t0 * 512) floordiv 8) * 8 {
        %3 = loop.load %0[(min(512, N * N - t0 * 512) floordiv 8) * 8 + r0 + t0 * 512] : i32
        loop.store %3, %1[(min(512, N * N - t0 * 512) floordiv 8) * 8 + r0 + t0 * 512]
        loop.yield
      }
      loop.yield
    }
    func.return
  }
  func.func private @scatter_0(%0: memref<?xi32>, %1: memref<?xi32>, %2: memref<?xi32>, %3: memref<?xi32>) {
    %4 = loop.constant 0 : i64
    %5 = loop.index N : i64
    loop.parallel t0 < (N + 511) floordiv 512 cycles = (min(512, N) floordiv 2) * N + N * 2 {
      loop.for i0 < N {
        %6 = loop.load %2[i0] : i32
        %7 = loop.cast %6 : i64
        %8 = loop.lt %7, %4 : i1
        %9 = loop.add %7, %5 : i64
        %10 = loop.select %8, %9, %7 : i64
        loop.for r0 < min(512, N - t0 * 512) floordiv 8 {
          loop.prefetch %1[N + N * i0 + r0 * 8 + t0 * 512] level = 1
          %11 = loop.load %1[N * i0 + r0 * 8 + t0 * 512] : vector<8xi32>
          %12 = loop.load %3[N * v0 + r0 * 8 + t0 * 512] with %10 : vector<8xi32>
          %13 = loop.add %12, %11 : vector<8xi32>
          loop.store %13, %3[N * v0 + r0 * 8 + t0 * 512] with %10
          loop.yield
        }
        loop.for r0 < min(512, N - t0 * 512) - (min(512, N - t0 * 512) floordiv 8) * 8 {
          %14 = loop.load %1[(min(512, N - t0 * 512) floordiv 8) * 8 + N * i0 + r0 + t0 * 512] : i32
          %15 = loop.load %3[(min(512, N - t0 * 512) floordiv 8) * 8 + N * v0 + r0 + t0 * 512] with %10 : i32
          %16 = loop.add %15, %14 : i32
          loop.store %16, %3[(min(512, N - t0 * 512) floordiv 8) * 8 + N * v0 + r0 + t0 * 512] with %10
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    func.return
  }
}
