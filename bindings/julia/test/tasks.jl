"Task `id` calls rightly, with a bad ordinal or with a bad size, and says whether the outcome is its own."
function own_outcome(id::Int, move, start::Base.Event)::Bool
    inputs, grad = random_problem(Fern; rng=Xoshiro(id))
    expected = oracle(Fern, inputs, grad).y
    id % 4 == 1 && (inputs[3][2, 3] = 1000 + id)
    y = move(zeros(Float32, 3, id % 4 == 3 ? 1000 + id : 7))
    inputs = map(move, inputs)
    wait(start)
    id % 250 == 0 && GC.gc(false)
    failure = error_of(() -> Fern.forward!(y, inputs...))
    yield()
    iseven(id) && return failure === nothing && matches(y, expected)
    return failure !== nothing && failure.code === (id % 4 == 1 ? :index : :value) &&
           occursin(string(1000 + id), failure.message)
end

each_home("1,000 tasks at once, half of them wrong") do move
    start = Base.Event()
    tasks = [Threads.@spawn own_outcome(id, move, start) for id in 1:1000]
    notify(start)
    @test findall(!fetch, tasks) == []
end

each_device("arguments that only the call holds survive collections") do device
    inputs, grad = random_problem(Tree; leaf=(4,), batch=2000, trees=16)
    expected = oracle(Tree, inputs, grad).y
    move = device == CPU ? copy : onto(device)
    call_often() = all(matches(Tree.forward(map(move, inputs)...), expected) for _ in 1:10)
    callers = [Threads.@spawn call_often() for _ in 1:3]
    while !all(istaskdone, callers)
        GC.gc(false)
        sleep(0.002)
    end
    @test all(fetch, callers)
end
