"""`separate_updates`, `commit_updates` and `resolve_updates`, by example."""

from harness.passes import assert_pass


def test_an_update_of_the_threads_own_element_becomes_plain():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %size: int64)
          array %x (%size, 1:int64)
        {
          assume %n [low=1, high=1000]
          assume %size [low=0, high=1000]
          %i: int64 = index %n [axis=0]
          %old: float32 = load %x, %i [update=0]
          %new: float32 = add %old, 1.0:float32
          store %x, %i, %new [update=0]
        }
    """
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %size: int64)
          array %x (%size, 1:int64)
        {
          assume %n [low=1, high=1000]
          assume %size [low=0, high=1000]
          %i: int64 = index %n [axis=0]
          %old: float32 = load %x, %i
          %new: float32 = add %old, 1.0:float32
          store %x, %i, %new
        }
    """
    assert_pass("separate_updates", before, after)


def test_a_sum_that_may_collide_is_atomic_before_it_is_differentiated():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %size: int64)
          array %x (%size, 1:int64)
        {
          assume %n [low=1, high=1000]
          assume %size [low=0, high=1000]
          %one: float32 = jacobian 1.0:float32 [outputs=0] ^0 (%v: float32) {
            yield %v
          }
          %old: float32 = load %x, 0:int64 [update=0]
          %new: float32 = add %old, 1.0:float32
          store %x, 0:int64, %new [update=0]
        }
    """
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %size: int64)
          array %x (%size, 1:int64)
        {
          assume %n [low=1, high=1000]
          assume %size [low=0, high=1000]
          %0: float32 = atomic %x, 0:int64, 1.0:float32 [operator='add', update=0]
        }
    """
    assert_pass("commit_updates", before, after)


def test_an_update_of_one_element_by_every_thread_becomes_atomic():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %size: int64)
          array %x (%size, 1:int64)
        {
          assume %n [low=1, high=1000]
          assume %size [low=0, high=1000]
          %old: float32 = load %x, 0:int64 [update=0]
          %new: float32 = add %old, 1.0:float32
          store %x, 0:int64, %new [update=0]
        }
    """
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %size: int64)
          array %x (%size, 1:int64)
        {
          assume %n [low=1, high=1000]
          assume %size [low=0, high=1000]
          %0: float32 = atomic %x, 0:int64, 1.0:float32 [operator='add', update=0]
        }
    """
    assert_pass("resolve_updates", before, after)
