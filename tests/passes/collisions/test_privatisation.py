"""`mark_privatisable` and `privatise`, by example."""

from harness.passes import assert_pass

from wootz.passes.collisions.privatisation import Job


def test_an_array_that_is_only_added_to_may_be_copied():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %size: int64)
          array %x (%size, 1:int64)
        {
          %old: float32 = atomic %x, 0:int64, 1.0:float32 [operator='add']
        }
    """
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %size: int64)
          array %x (%size, 1:int64)
        {
          %old: float32 = atomic %x, 0:int64, 1.0:float32 [operator='add', privatise='copy']
        }
    """
    assert_pass("mark_privatisable", before, after)


def test_an_atomic_gets_a_plain_version_on_a_copy():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, range %begin: int64, range %end: int64)
          array %x (4:int64, 1:int64)
        {
          %old: float32 = atomic %x, 0:int64, 1.0:float32 [operator='add', privatise='copy']
        }
    """  # noqa: E501
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, range %begin: int64, range %end: int64)
          array %x (4:int64, 1:int64)
        {
          %0: ptr<thread, int64> = allocate [count=13]
          %1: int64 = minimum %n, 68719476736:int64
          %2: int64 = mul %1, 10:int64
          %3: int64 = address %x
          %4: int64 = add %3, 16:int64
          store %0, 2:int32, %begin
          store %0, 3:int32, %end
          store %0, 4:int32, %n
          store %0, 5:int32, %2
          store %0, 6:int32, %1
          store %0, 7:int32, 1:int64
          store %0, 8:int32, 1:int64
          store %0, 9:int32, %3
          store %0, 10:int32, %4
          store %0, 11:int32, -9223372034707292160:int64
          store %0, 12:int32, 0:int64
          %5: int64 = service %0 [name='begin_updates', undo='end_updates']
          %6: bool = eq %5, 0:int64
          %7: bool = lt %5, 2:int64
          if %7 {
            %8: int64 = loop 0:int64 (%9: int64) {
              %10: int64 = service %0, %9 [name='claim']
              %11: bool = eq %10, 0:int64
              %12: int64 = select %11, 1048576:int64, 0:int64
              safepoint %12
              %13: int64 = add %9, 1:int64
              yield %11, %13
            }
          } {
          }
          %14: ptr<device, float32> = service %0, 0:int64 [name='copy_of']
          %15: ptr<device, float32> = alias %14, 0:int64 [offset=0]
          %begin.1: int64 = load %0, 2:int32
          %end.1: int64 = load %0, 3:int32
          %16: bool = lt %begin.1, %end.1
          if %16 {
            if %6 {
              %17: float32 = atomic %x, 0:int64, 1.0:float32 [operator='add']
            } {
              %18: float32 = load %15, 0:int64
              %19: float32 = add %18, 1.0:float32
              store %15, 0:int64, %19
            }
          } {
          }
          %20: int64 = load %0, 8:int32
          %21: bool = lt 0:int64, %20
          %22: bool = le 2:int64, %5
          %23: bool = and %22, %21
          if %23 {
            %24: int64 = loop 0:int64 (%25: int64) {
              %26: int64 = service %0, %25 [name='claim']
              %27: bool = eq %26, 0:int64
              %28: int64 = select %27, 1048576:int64, 0:int64
              safepoint %28
              %29: int64 = add %25, 1:int64
              yield %27, %29
            }
            %30: bool = eq %5, 2:int64
            if %30 {
              %31: lanes<16, float32> = load_lanes %15, 0:int64, True:lanes<16, bool>
              %32: lanes<16, uint32> = bitcast %31
              %33: lanes<16, bool> = ne %32, 2147483648:lanes<16, uint32>
              %34: bool = reduce_lanes %33 [operator='and']
              if %34 {
                %35: lanes<16, float32> = load_lanes %x, 0:int64, True:lanes<16, bool>
                %36: lanes<16, float32> = add %35, %31
                store_lanes %x, 0:int64, True:lanes<16, bool>, %36
              } {
                %37: bool = reduce_lanes %33 [operator='or']
                if %37 {
                  %38: lanes<16, float32> = load_lanes %x, 0:int64, %33
                  %39: lanes<16, float32> = add %38, %31
                  store_lanes %x, 0:int64, %33, %39
                } {
                }
              }
            } {
              %40: int64 = loop 0:int64 (%41: int64) {
                %42: float32 = load %15, %41
                %43: uint32 = bitcast %42
                %44: bool = ne %43, 2147483648:uint32
                if %44 {
                  %45: float32 = atomic %x, %41, %42 [operator='add']
                } {
                }
                %46: int64 = add %41, 1:int64
                %47: bool = lt %46, 4:int64
                yield %47, %46
              }
            }
          } {
          }
          %48: int64 = service %0 [name='end_updates']
        }
    """  # noqa: E501
    assert_pass("privatise", before, after, job=Job(unit=1, work=10, updates=1))
