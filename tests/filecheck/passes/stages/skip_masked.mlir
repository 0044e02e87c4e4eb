// RUN: treadle-opt %s -p infer-shapes,legalize,convert-graph-to-loop,inline-stages,skip-masked --split-input-file | filecheck %s

// CHECK-LABEL: @causal
// CHECK: loop.reduce max [r0: 256] until = i0 + 1
// CHECK: loop.reduce add [r0: 256] until = i0 + 1
// CHECK: loop.reduce max [r0: 255, r1: 8]
// CHECK-NEXT: loop.load %v[r0 + 1, r1]
// CHECK: graph.bind_size {{.*}} _min_steps monotonic = true
// CHECK: loop.reduce add [r0: 256] until = max(_min_steps, i0 + 1)
func.func @causal(%s: tensor<256x256xf32>, %v: tensor<256x8xf32>) -> tensor<256x8xf32> {
  %key = graph.iota size = 256
  %query = graph.reshape %key shape = [256, 1]
  %seen = graph.le %key, %query
  %fill = graph.constant dense<-inf> : tensor<f32>
  %masked = graph.select %seen, %s, %fill
  %p = graph.softmax %masked axes = [1]
  %y = graph.matmul %p, %v
  func.return %y : tensor<256x8xf32>
}

// -----

// An added mask needs a guard on the scores, which is computed from their operands.
// CHECK-LABEL: @added_mask
// CHECK: loop.reduce max [r0: 256, r1: 8]
// CHECK-NEXT: loop.load %q[r0, r1]
// CHECK: loop.reduce max [r0: 8, r1: 255]
// CHECK-NEXT: loop.load %k[r0, r1 + 1]
// CHECK: graph.bind_size {{.*}} _min_steps
// CHECK: loop.reduce max [r0: 256] until = max(_min_steps, i0 + 1)
func.func @added_mask(%q: tensor<256x8xf32>, %k: tensor<8x256xf32>) -> tensor<256x8xf32> {
  %key = graph.iota size = 256
  %query = graph.reshape %key shape = [256, 1]
  %seen = graph.le %key, %query
  %fill = graph.constant dense<-inf> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %mask = graph.select %seen, %zero, %fill
  %s = graph.matmul %q, %k
  %masked = graph.add %s, %mask
  %p = graph.softmax %masked axes = [1]
  %y = graph.matmul %p, %q
  func.return %y : tensor<256x8xf32>
}

// -----

// CHECK-LABEL: @unbounded_scores
// CHECK-NOT: until
// CHECK-NOT: bind_size
func.func @unbounded_scores(%s: tensor<256x256xf32>, %v: tensor<256x8xf32>) -> tensor<256x8xf32> {
  %key = graph.iota size = 256
  %query = graph.reshape %key shape = [256, 1]
  %seen = graph.le %key, %query
  %fill = graph.constant dense<-inf> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %mask = graph.select %seen, %zero, %fill
  %logarithms = graph.log %s
  %masked = graph.add %logarithms, %mask
  %p = graph.softmax %masked axes = [1]
  %y = graph.matmul %p, %v
  func.return %y : tensor<256x8xf32>
}

// -----

// CHECK-LABEL: @earlier_keys_are_masked
// CHECK-NOT: until
func.func @earlier_keys_are_masked(%s: tensor<256x256xf32>, %v: tensor<256x8xf32>) -> tensor<256x8xf32> {
  %key = graph.iota size = 256
  %query = graph.reshape %key shape = [256, 1]
  %seen = graph.ge %key, %query
  %fill = graph.constant dense<-inf> : tensor<f32>
  %masked = graph.select %seen, %s, %fill
  %p = graph.softmax %masked axes = [1]
  %y = graph.matmul %p, %v
  func.return %y : tensor<256x8xf32>
}

// -----

// CHECK-LABEL: @finite_fill
// CHECK-NOT: until
func.func @finite_fill(%s: tensor<256x256xf32>, %v: tensor<256x8xf32>) -> tensor<256x8xf32> {
  %key = graph.iota size = 256
  %query = graph.reshape %key shape = [256, 1]
  %seen = graph.le %key, %query
  %fill = graph.constant dense<-10000.0> : tensor<f32>
  %masked = graph.select %seen, %s, %fill
  %p = graph.softmax %masked axes = [1]
  %y = graph.matmul %p, %v
  func.return %y : tensor<256x8xf32>
}

// -----

// CHECK-LABEL: @no_product
// CHECK-NOT: until
func.func @no_product(%s: tensor<256x256xf32>, %v: tensor<256x8xf32>) -> tensor<256x256xf32> {
  %key = graph.iota size = 256
  %query = graph.reshape %key shape = [256, 1]
  %seen = graph.le %key, %query
  %fill = graph.constant dense<-inf> : tensor<f32>
  %masked = graph.select %seen, %s, %fill
  %p = graph.softmax %masked axes = [1]
  func.return %p : tensor<256x256xf32>
}
