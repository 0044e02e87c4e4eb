// RUN: treadle-opt %s -p 'expand-math{target="x86-64-v3"}' | filecheck %s

// Scalars and odd lengths share the definition for a whole register.
// CHECK-LABEL: @lengths(
// CHECK-NEXT:    func.call @treadle.exp.float32x8(%full)
// CHECK-NEXT:    [[PADDED:%.*]] = loop.shuffle %odd, %odd [0, 1, 2, 3, 4, 0, 1, 2]
// CHECK-NEXT:    [[FIVE:%.*]] = func.call @treadle.exp.float32x8([[PADDED]])
// CHECK-NEXT:    loop.shuffle [[FIVE]], [[FIVE]] [0, 1, 2, 3, 4] : vector<5xf32>
// CHECK-NEXT:    [[SPLAT:%.*]] = loop.vector %scalar : vector<8xf32>
// CHECK-NEXT:    [[ONE:%.*]] = func.call @treadle.exp.float32x8([[SPLAT]])
// CHECK-NEXT:    loop.extract [[ONE]] lane = 0 : f32
func.func private @lengths(%full: vector<8xf32>, %odd: vector<5xf32>, %scalar: f32) {
  %0 = loop.exp %full : vector<8xf32>
  %1 = loop.exp %odd : vector<5xf32>
  %2 = loop.exp %scalar : f32
  func.return
}

// CHECK-LABEL: @circular(
// CHECK-NEXT:    func.call @treadle.sin.float64x8(%x)
// CHECK-NEXT:    func.call @treadle.cos.float64x8(%x)
func.func private @circular(%x: vector<8xf64>) {
  %0 = loop.sin %x : vector<8xf64>
  %1 = loop.cos %x : vector<8xf64>
  func.return
}

// What the hardware has is left alone.
// CHECK-LABEL: @in_hardware(
// CHECK-NEXT:    loop.sqrt %x
// CHECK-NEXT:    loop.mod %n, %n
func.func private @in_hardware(%x: vector<8xf32>, %n: vector<8xi32>) {
  %0 = loop.sqrt %x : vector<8xf32>
  %1 = loop.mod %n, %n : vector<8xi32>
  func.return
}

// One reduction of huge arguments, out of line, serves both sin and cos.
// CHECK-LABEL: private @treadle.exp.float32x8(
// CHECK:       private @treadle.reduce_huge.float64x8({{.*}}no_inline
// CHECK-LABEL: private @treadle.sin.float64x8(
// CHECK:         loop.if {{.*}}rare
// CHECK:           func.call @treadle.reduce_huge.float64x8(
// CHECK-LABEL: private @treadle.cos.float64x8(
// CHECK:           func.call @treadle.reduce_huge.float64x8(
// CHECK-NOT:   func.func
