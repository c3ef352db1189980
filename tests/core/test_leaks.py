def test_thousands_of_passes_leave_memory_threads_and_descriptors_flat(script):
    program = script("""
        import threading
        from feedline.csv import read_csv

        open("t.csv", "w").write("v,t\\n" + "1,text\\n" * 2100)
        table = read_csv("t.csv", threads=2).shuffle().batch(500)
        stream = read_csv("t.csv", threads=2, index=False).batch(500).prefetch()
        mapped = table.take(2).map(lambda v: v, "v", executor="thread")

        def usage(rounds):
            for number in range(rounds):
                list(table)
                next(iter(mapped if number % 2 else stream))
            pages = int(open("/proc/self/statm").read().split()[1])
            print(pages * 4096 >> 20, threading.active_count(), len(os.listdir("/proc/self/fd")))

        usage(200), usage(2000)
    """)
    output, errors = program.communicate()
    assert errors == ""
    before, after = (list(map(int, line.split())) for line in output.splitlines())
    assert after[0] <= before[0] + 8 and after[1:] == before[1:]
