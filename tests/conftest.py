def pytest_collection_modifyitems(items):
    # Processes that share a kernel cache compile one at a time. The variants have their own, so they go first.
    items.sort(key=lambda item: item.path.name != "test_kernel_variants.py")
