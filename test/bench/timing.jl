# The clock of the Julia benchmarks.

"The median microseconds of a call in five back-to-back loops, and the bytes that a call allocates."
function measure(call::F, device::Sorus.Device) where {F}
    loop(calls::Int) = 1e6 / calls * @elapsed (foreach(_ -> call(), 1:calls); Sorus.synchronize(device))
    loop(1)
    calls = floor(Int, clamp(20_000 / loop(2), 1, device == CPU ? 100_000 : 200))
    return sort([loop(calls) for _ in 1:5])[3], @allocated call()
end
