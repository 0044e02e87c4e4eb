// RUN: treadle-opt %s | filecheck %s
// RUN: treadle-opt %s | treadle-opt | filecheck %s
// RUN: treadle-opt %s --mlir-print-op-generic | treadle-opt | filecheck %s

// Result types are left out, so the output shows what each shape rule gives.

// CHECK-LABEL: @sources(
func.func @sources(%x: tensor<?x4xf32, #treadle.dims<N>>) {
  // CHECK-NEXT: %constant = graph.constant dense<[1.5, -2.0]> : tensor<2xf32>
  %constant = graph.constant dense<[1.5, -2.0]> : tensor<2xf32>
  // CHECK-NEXT: %iota = graph.iota size = N : tensor<?xi64, #treadle.dims<N>>
  %iota = graph.iota size = N
  // CHECK-NEXT: %size = graph.size N * 2 : tensor<i64>
  %size = graph.size N * 2
  // CHECK-NEXT: %cast = graph.cast %x to = ui8 : tensor<?x4xui8, #treadle.dims<N>>
  %cast = graph.cast %x to = ui8
  func.return
}

// CHECK-LABEL: @views(
func.func @views(%x: tensor<?x4xf32, #treadle.dims<N>>, %fill: tensor<f32>) {
  // CHECK-NEXT: %broadcast = graph.broadcast %x shape = [2, N, 4] : tensor<2x?x4xf32, #treadle.dims<N>>
  %broadcast = graph.broadcast %x shape = [2, N, 4]
  // CHECK-NEXT: %reshape = graph.reshape %x shape = [N * 4] : tensor<?xf32, #treadle.dims<N * 4>>
  %reshape = graph.reshape %x shape = [N * 4]
  // CHECK-NEXT: %transpose = graph.transpose %x axes = [1, 0] : tensor<4x?xf32, #treadle.dims<N>>
  %transpose = graph.transpose %x axes = [1, 0]
  // CHECK-NEXT: %slice = graph.slice %x starts = [0, 3] steps = [1, -2] shape = [N, 2] : tensor<?x2xf32, #treadle.dims<N>>
  %slice = graph.slice %x starts = [0, 3] steps = [1, -2] shape = [N, 2]
  // CHECK-NEXT: %reindex = graph.reindex %x[i0, i1 mod 4] shape = [N, 9] : tensor<?x9xf32, #treadle.dims<N>>
  %reindex = graph.reindex %x[i0, i1 mod 4] shape = [N, 9]
  // CHECK-NEXT: %pad = graph.pad %x, %fill low = [1, 0] high = [0, 2] : tensor<?x6xf32, #treadle.dims<N + 1>>
  %pad = graph.pad %x, %fill low = [1, 0] high = [0, 2]
  // CHECK-NEXT: %concat = graph.concat %x, %x axis = 0 : tensor<?x4xf32, #treadle.dims<N * 2>>
  %concat = graph.concat %x, %x axis = 0
  func.return
}

// CHECK-LABEL: @reductions(
func.func @reductions(%x: tensor<?x4xf32, #treadle.dims<N>>, %w: tensor<4x3xf32>, %images: tensor<1x4x9xf32>, %filters: tensor<6x2x3xf32>) {
  // CHECK-NEXT: %reduce = graph.reduce %x max axes = [0] : tensor<4xf32>
  %reduce = graph.reduce %x max axes = [0]
  // CHECK-NEXT: %pool = graph.reduce_window %images add strides = [2] dilations = [1] window = [3] : tensor<1x4x4xf32>
  %pool = graph.reduce_window %images add strides = [2] dilations = [1] window = [3]
  // CHECK-NEXT: %matmul = graph.matmul %x, %w : tensor<?x3xf32, #treadle.dims<N>>
  %matmul = graph.matmul %x, %w
  // CHECK-NEXT: %conv = graph.conv %images, %filters strides = [1] dilations = [2] groups = 2 : tensor<1x6x5xf32>
  %conv = graph.conv %images, %filters strides = [1] dilations = [2] groups = 2
  func.return
}

// CHECK-LABEL: @indexing(
func.func @indexing(%x: tensor<?x4xf32, #treadle.dims<N>>, %rows: tensor<3xi32>) {
  // CHECK-NEXT: %gather = graph.gather %x, %rows axis = 0 in_bounds = true : tensor<3x4xf32>
  %gather = graph.gather %x, %rows axis = 0 in_bounds = true
  // CHECK-NEXT: %scatter = graph.scatter %x, %gather, %rows add axis = 0 : tensor<?x4xf32, #treadle.dims<N>>
  %scatter = graph.scatter %x, %gather, %rows add axis = 0
  // CHECK-NEXT: %checked = graph.gather %x, %rows axis = 0 error = domain("got \22{}\22") :
  %checked = graph.gather %x, %rows axis = 0 error = domain("got \"{}\"")
  // CHECK-NEXT: %scan = graph.scan %x mul axis = 1 : tensor<?x4xf32, #treadle.dims<N>>
  %scan = graph.scan %x mul axis = 1
  // CHECK-NEXT: %sort = graph.sort %x axis = 1 : tensor<?x4xf32, #treadle.dims<N>>
  %sort = graph.sort %x axis = 1
  // CHECK-NEXT: %argsort = graph.argsort %x axis = 0 : tensor<?x4xi64, #treadle.dims<N>>
  %argsort = graph.argsort %x axis = 0
  func.return
}

// CHECK-LABEL: @composites(
func.func @composites(%x: tensor<?x4xf32, #treadle.dims<N>>, %v: tensor<4xf32>, %w: tensor<4x4xf32>) {
  // CHECK-NEXT: %softmax = graph.softmax %x axes = [1] : tensor<?x4xf32, #treadle.dims<N>>
  %softmax = graph.softmax %x axes = [1]
  // CHECK-NEXT: %log_softmax = graph.log_softmax %x axes = [0, 1] : tensor<?x4xf32, #treadle.dims<N>>
  %log_softmax = graph.log_softmax %x axes = [0, 1]
  // CHECK-NEXT: %layer_norm = graph.layer_norm %x, %v, %v axes = [1] epsilon = 1.0e-05 : tensor<?x4xf32, #treadle.dims<N>>
  %layer_norm = graph.layer_norm %x, %v, %v axes = [1] epsilon = 1.0e-05
  // CHECK-NEXT: %batch_norm = graph.batch_norm %x, %v, %v, %v, %v epsilon = 0.001 : tensor<?x4xf32, #treadle.dims<N>>
  %batch_norm = graph.batch_norm %x, %v, %v, %v, %v epsilon = 0.001
  // CHECK-NEXT: %sigmoid = graph.sigmoid %x : tensor<?x4xf32, #treadle.dims<N>>
  %sigmoid = graph.sigmoid %x
  // CHECK-NEXT: %gelu = graph.gelu %x approximate = true : tensor<?x4xf32, #treadle.dims<N>>
  %gelu = graph.gelu %x approximate = true
  // CHECK-NEXT: %arg_reduce = graph.arg_reduce %x min axis = 1 : tensor<?xi64, #treadle.dims<N>>
  %arg_reduce = graph.arg_reduce %x min axis = 1
  // CHECK-NEXT: %dense = graph.dense %x, %w, %v activation = relu : tensor<?x4xf32, #treadle.dims<N>>
  %dense = graph.dense %x, %w, %v activation = relu
  func.return
}
