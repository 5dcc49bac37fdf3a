from playwright.sync_api import expect


def test_the_arena_and_the_graph_select_each_other(visit):
    screen = visit(view="shapes", chart="arena", passes="none")
    arena = screen.page.get_by_role("region", name="Arena")
    expect(arena).to_contain_text("Arena 512.0 KiB")
    arena.locator('[data-tensor="r1"]').click()
    expect(screen.inspector).to_contain_text("from relu1 to pool")
    expect(arena.locator(".lit")).to_have_text("r1")
    screen.find("conv2")
    expect(arena.locator(".lit")).to_have_text("c2")


def test_a_point_of_the_roofline_selects_its_node_and_the_machine_is_in_the_link(visit):
    screen = visit(view="shapes", chart="roofline", passes="default,fuse-activation")
    screen.page.locator('[aria-roledescription=point][aria-label*="1 Gemm node"]').last.click()
    expect(screen.inspector).to_contain_text("Bound bymemory")
    screen.type("Peak GFLOP/s", 0.5)
    expect(screen.inspector).to_contain_text("Bound bycompute")
    assert "gflops=0.5" in screen.page.url
