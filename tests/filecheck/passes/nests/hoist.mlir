// RUN: treadle-opt %s -p hoist-invariants | filecheck %s

// CHECK-LABEL: @each_to_its_level
// CHECK-NEXT: %scale = loop.load %x[0]
// CHECK-NEXT: loop.parallel t0
// CHECK-NEXT: %row = loop.load %x[t0]
// CHECK-NEXT: %both = loop.mul
// CHECK-NEXT: loop.for i0
// CHECK-NEXT: %old = loop.load %y[t0 * 64]
func.func private @each_to_its_level(%x: memref<?xf32>, %y: memref<?xf32>) {
  loop.parallel t0 < 4 cycles = 64 {
    loop.for i0 < 64 {
      %scale = loop.load %x[0] : f32
      %row = loop.load %x[t0] : f32
      %both = loop.mul %scale, %row : f32
      %old = loop.load %y[t0 * 64] : f32
      %new = loop.add %old, %both : f32
      loop.store %new, %y[t0 * 64 + i0]
      loop.yield
    }
    loop.yield
  }
  func.return
}

// The outer loop may not run. The inner one runs whenever the outer one does.
// CHECK-LABEL: @perhaps_empty
// CHECK-NEXT: %one = loop.constant
// CHECK-NEXT: loop.for i0
// CHECK-NEXT: %first = loop.load
// CHECK-NEXT: %ratio = loop.index
// CHECK-NEXT: loop.for i1
func.func private @perhaps_empty(%x: memref<?xf32>) {
  loop.for i0 < n {
    loop.for i1 < n {
      %one = loop.constant 1.0 : f32
      %first = loop.load %x[0] : f32
      %ratio = loop.index m floordiv n : i64
      loop.yield
    }
    loop.yield
  }
  func.return
}

// CHECK-LABEL: @guarded_or_scratch
// CHECK: loop.parallel
// CHECK-NEXT: %own = loop.load %scratch[0]
// CHECK-NEXT: loop.if %c {
// CHECK-NEXT: %guarded = loop.load %x[0]
func.func private @guarded_or_scratch(%x: memref<?xf32>, %c: i1) {
  %scratch = loop.alloc 8 : memref<?xf32>
  loop.parallel t0 < 4 cycles = 1 {
    %own = loop.load %scratch[0] : f32
    loop.if %c {
      %guarded = loop.load %x[0] : f32
      loop.yield
    } else {
      loop.yield
    }
    loop.yield
  }
  func.return
}

// CHECK-LABEL: @crowded
// CHECK-NEXT: loop.for
// CHECK-NEXT: %term = loop.load
func.func private @crowded(%x: memref<?xf32>, %z: f32) {
  %0:8 = loop.for r0 < 9
      carry(%a = %z, %b = %z, %c = %z, %d = %z, %e = %z, %f = %z, %g = %z, %h = %z) {
    %term = loop.load %x[0] : f32
    loop.yield %term, %a, %b, %c, %d, %e, %f, %g
  }
  func.return
}
