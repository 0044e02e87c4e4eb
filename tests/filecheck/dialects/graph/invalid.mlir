// RUN: treadle-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x4xf32>, %v: tensor<3xf32>) {
  // expected-error @+1 {{shapes [2, 4] and [3] do not broadcast}}
  %0 = graph.add %x, %v
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>, %n: tensor<3xi32>) {
  // expected-error @+1 {{element types differ: float32 and int32}}
  %0 = graph.add %v, %n
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{takes 2 operands, not 1}}
  %0 = graph.add %v
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{gives tensor<3xf32>, not tensor<4xf32>}}
  %0 = graph.add %v, %v : tensor<4xf32>
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>, %u: tensor<?xf32, #treadle.dims<N>>) {
  // expected-error @+1 {{N is not 3}}
  %0 = graph.add %u, %v
  func.return
}

// -----

func.func @f(%n: tensor<3xi32>) {
  // expected-error @+1 {{is not defined on int32}}
  %0 = graph.exp %n
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{is not defined on float32}}
  %0 = graph.shl %v, %v
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{the condition must be bool, not float32}}
  %0 = graph.select %v, %v, %v
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{the list has the shape [2]}}
  %0 = graph.constant dense<[1, 2]> : tensor<3xi32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected integers}}
  %0 = graph.constant dense<1.5> : tensor<3xi32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{not the elements of int8[3]}}
  %0 = graph.constant dense<300> : tensor<3xi8>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{the size -1 in [-1] can be negative}}
  %0 = graph.iota size = -1
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{needs the setting `size`}}
  %0 = graph.iota
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{gives tensor<i64>, not tensor<i32>}}
  %0 = graph.size 3 : tensor<i32>
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{i7 is not a supported element type}}
  %0 = graph.cast %v to = i7
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot broadcast float32[2, 4] to [1, 4]}}
  %0 = graph.broadcast %x shape = [1, 4]
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{differ in size: 8 is not 9}}
  %0 = graph.reshape %x shape = [3, 3]
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{[0, 0] are not distinct axes of float32[2, 4]}}
  %0 = graph.transpose %x axes = [0, 0]
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{i0 + 1 can leave axis 0 of float32[3]}}
  %0 = graph.slice %v starts = [1] steps = [1] shape = [3]
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{the result has no axis i1}}
  %0 = graph.reindex %v[i1] shape = [3]
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{takes a scalar to fill with}}
  %0 = graph.pad %v, %v low = [1] high = [1]
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{`low` needs 2 entries, not [1]}}
  %0 = graph.pad %x, %s low = [1] high = [1]
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %v: tensor<3xf32>) {
  // expected-error @+1 {{cannot join float32[2, 4] and float32[3] along axis 0}}
  %0 = graph.concat %x, %v axis = 0
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot reduce with `sub`}}
  %0 = graph.reduce %x sub axes = [0]
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{must be positive numbers}}
  %0 = graph.reduce_window %v max strides = [0] dilations = [1] window = [2]
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{inner sizes of float32[2, 4] and float32[2, 4] differ: 4 is not 2}}
  %0 = graph.matmul %x, %x
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %v: tensor<3xf32>) {
  // expected-error @+1 {{takes matrices or stacks of them}}
  %0 = graph.matmul %x, %v
  func.return
}

// -----

func.func @f(%images: tensor<1x4x9xf32>, %filters: tensor<6x3x3xf32>) {
  // expected-error @+1 {{4 is not 3}}
  %0 = graph.conv %images, %filters strides = [1] dilations = [1] groups = 1
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %v: tensor<3xf32>) {
  // expected-error @+1 {{indices must be integers, not float32[3]}}
  %0 = graph.gather %x, %v axis = 0
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %v: tensor<3xf32>, %n: tensor<3xi32>) {
  // expected-error @+1 {{the updates must be float32[3, 4]}}
  %0 = graph.scatter %x, %v, %n set axis = 0
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{[1] are not distinct axes of float32[3]}}
  %0 = graph.scan %v add axis = 1
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{[-1] are not distinct axes}}
  %0 = graph.sort %v axis = -1
  func.return
}

// -----

func.func @f(%s: tensor<f32>) {
  // expected-error @+1 {{[0] are not distinct axes of float32[]}}
  %0 = graph.argsort %s axis = 0
  func.return
}

// -----

func.func @f(%n: tensor<3xi32>) {
  // expected-error @+1 {{is not defined on int32}}
  %0 = graph.softmax %n axes = [0]
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{[2] are not distinct axes}}
  %0 = graph.log_softmax %v axes = [2]
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{must broadcast to float32[]}}
  %0 = graph.layer_norm %s, %v, %v axes = [] epsilon = 0.1
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{takes 5 operands, not 3}}
  %0 = graph.batch_norm %v, %v, %v epsilon = 0.1
  func.return
}

// -----

func.func @f(%n: tensor<3xi32>) {
  // expected-error @+1 {{is not defined on int32}}
  %0 = graph.sigmoid %n
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{needs the setting `approximate`}}
  %0 = graph.gelu %v
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{finds the `max` or the `min`, not `add`}}
  %0 = graph.arg_reduce %v add axis = 0
  func.return
}

// -----

func.func @f(%e: tensor<0xf32>) {
  // expected-error @+1 {{axis 0 of float32[0] is empty}}
  %0 = graph.arg_reduce %e max axis = 0
  func.return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %v: tensor<3xf32>) {
  // expected-error @+1 {{inner sizes}}
  %0 = graph.dense %x, %x, %v activation = relu
  func.return
}

// -----

func.func @f(%v: tensor<3xf32>) {
  // expected-error @+1 {{needs the setting `shape`}}
  %0 = "graph.reshape"(%v) : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}
