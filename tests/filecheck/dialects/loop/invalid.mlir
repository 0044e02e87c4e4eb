// RUN: treadle-opt %s --split-input-file --verify-diagnostics

func.func @f(%f: f32) {
  // expected-error @+1 {{its axes are not the shape of tensor<4xf32>}}
  %0 = loop.stage [i0: 5] {
    loop.yield %f
  } : tensor<4xf32>
  func.return
}

// -----

func.func @f(%n: i32) {
  // expected-error @+1 {{its body yields i32}}
  %0 = loop.stage [i0: 4, i1: 4] {
    loop.yield %n
  } : tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{yields one scalar}}
  %0 = loop.stage [i0: 4, i1: 4] {
    loop.yield %v
  } : tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{axes need distinct names}}
  %0 = loop.stage [i0: 4, i0: 4] {
    loop.yield %f
  } : tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{`vectorize` and a positive `lanes` go together}}
  %0 = loop.stage [i0: 4, i1: 4] vectorize = [i1] {
    loop.yield %f
  } : tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{take neighbouring axes}}
  %0 = loop.stage [i0: 4, i1: 4] vectorize = [i1, i0] lanes = 4 {
    loop.yield %f
  } : tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{`unroll` takes its own axes with positive numbers, not i2: 2}}
  %0 = loop.stage [i0: 4, i1: 4] unroll = [i2: 2] {
    loop.yield %f
  } : tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{`tile` takes its own axes with positive numbers, not i0: 0}}
  %0 = loop.stage [i0: 4, i1: 4] tile = [i0: 0] {
    loop.yield %f
  } : tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{`order` must name every axis once}}
  %0 = loop.stage [i0: 4, i1: 4] order = [i0] {
    loop.yield %f
  } : tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{`place` is one of tile, use}}
  %0 = loop.stage [i0: 4, i1: 4] place = root {
    loop.yield %f
  } : tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{its body must end in loop.yield}}
  %0 = loop.stage [i0: 4] {
    %1 = loop.load %x[i0] : f32
  } : tensor<4xf32>
  func.return
}

// -----

func.func @f(%f: f32, %c: i1) {
  // expected-error @+1 {{the condition of loop.if is a loop.holds}}
  %0 = loop.stage [i0: 4] {
    %1 = loop.if %c {
      loop.yield %f
    } else {
      loop.yield %f
    } : f32
    loop.yield %1
  } : tensor<4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{cannot reduce with `div`}}
  %0 = loop.reduce div [r0: 4] {
    loop.yield %f
  } : f32
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{there is no kernel @missing}}
  %0 = loop.launch @missing with %x : tensor<4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{`offsets` needs one entry for each result}}
  %0 = loop.launch @f offsets = [0, 64] with %x : tensor<4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{takes a tensor<i64>, not tensor<4xf32>}}
  loop.check %x limit = 4
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{1.5 is not a value of i32}}
  %0 = loop.constant 1.5 : i32
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{gives i32 or i64, not i8}}
  %0 = loop.index 3 : i8
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{no loop around it binds i0}}
  %0 = loop.index i0 : i32
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{no loop around it binds lane}}
  %0 = loop.index lane : i32
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{gives i1, not i32}}
  %0 = loop.holds 3 : i32
  func.return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{differ in their number of lanes}}
  %0 = loop.cast %v : i32
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{takes 2 operands, not 1}}
  %0 = loop.add %f : f32
  func.return
}

// -----

func.func @f(%f: f32, %n: i32) {
  // expected-error @+1 {{element types differ}}
  %0 = loop.add %f, %n : f32
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{gives bool, not f32}}
  %0 = loop.lt %f, %f : f32
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{2 indices for tensor<4xf32>}}
  %0 = loop.load %x[0, 0] : f32
  func.return
}

// -----

func.func @f(%m: memref<?xf32>) {
  // expected-error @+1 {{i32 is not the element type of memref<?xf32>}}
  %0 = loop.load %m[0] : i32
  func.return
}

// -----

func.func @f(%f: f32, %m: memref<?xf32>) {
  // expected-error @+1 {{an index must be a signed scalar integer}}
  %0 = loop.load %m[v0] with %f : f32
  func.return
}

// -----

func.func @f(%c: i1, %m: memref<?xf32>) {
  // expected-error @+1 {{the mask must have one lane for each lane}}
  %0 = loop.load %m[0] with %c : vector<4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{needs a tensor or a buffer}}
  loop.store %f, %f[0]
  func.return
}

// -----

func.func @f(%m: memref<?xf32>) {
  // expected-error @+1 {{2 indices for memref<?xf32>}}
  loop.prefetch %m[0, 1] level = 1
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{the condition must be i1, not f32}}
  loop.if %f {
    loop.yield
  } else {
    loop.yield
  }
  func.return
}

// -----

func.func @f(%f: f32, %n: i32, %c: i1) {
  // expected-error @+1 {{what each body yields must be (f32), not (i32)}}
  %0 = loop.if %c {
    loop.yield %f
  } else {
    loop.yield %n
  } : f32
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{what its body yields must be (f32), not ()}}
  %0 = loop.for i0 < 4 carry(%sum = %f) {
    loop.yield
  }
  func.return
}

// -----

func.func @f() {
  loop.for i0 < 4 {
    // expected-error @+1 {{i0 is already bound}}
    loop.for i0 < 4 {
      loop.yield
    }
    loop.yield
  }
  func.return
}

// -----

func.func @f() {
  loop.for i0 < 4 {
    // expected-error @+1 {{must be the last operation}}
    loop.yield
    loop.yield
  }
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{what it carries must be (), not (f32)}}
  %0 = loop.parallel t0 < 4 carry(%sum = %f) {
    loop.yield %sum
  }
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{memref}}
  %0 = loop.alloc 4 : f32
  func.return
}

// -----

func.func @f(%m: memref<?xf32>, %p: vector<4xi32>) {
  // expected-error @+1 {{must be vectors of one length}}
  %0 = loop.gather %m, %p : vector<8xf32>
  func.return
}

// -----

func.func @f(%m: memref<?xf32>, %v: vector<4xf32>) {
  // expected-error @+1 {{takes signed positions}}
  %0 = loop.gather %m, %v : vector<4xf32>
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{cannot read the bits of float32 as int64}}
  %0 = loop.bitcast %f : i64
  func.return
}

// -----

func.func @f(%f: f32) {
  // expected-error @+1 {{2 scalars do not make vector<4xf32>}}
  %0 = loop.vector %f, %f : vector<4xf32>
  func.return
}

// -----

func.func @f(%n: i32) {
  // expected-error @+1 {{its operands must be elements of vector<4xf32>}}
  %0 = loop.vector %n : vector<4xf32>
  func.return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{a pick is outside the 8 lanes}}
  %0 = loop.shuffle %v, %v [0, 8] : vector<2xf32>
  func.return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{element types differ}}
  %0 = loop.shuffle %v, %v [0, 1] : vector<2xi32>
  func.return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{vector<4xf32> has no lane 4}}
  %0 = loop.extract %v lane = 4 : f32
  func.return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{gives one element of vector<4xf32>, not i32}}
  %0 = loop.extract %v lane = 0 : i32
  func.return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{takes a vector of i1}}
  %0 = loop.any %v : i1
  func.return
}
