# An output whose size depends on the data is allocated by a callback, once the kernel knows that size.

"Stands for such an output in a call, and then holds it."
mutable struct Unsized
    array::Union{AbstractArray,Nothing}
end

lend_on!(::Ptr{Loan}, ::Unsized, ::Subject, ::Stream) = Ptr{ABI.SorusTensor}(C_NULL)

"The callback's context."
mutable struct Nursery
    const operation::Operation
    const outputs::Tuple
    const leader::AbstractArray
    const stream::Stream
    const loans::Ptr{Loan}
    failure::Any
end

function allocate_output(context::Ptr{Cvoid}, position::Int32,
                         prototype::Ptr{ABI.DLTensor})::Ptr{ABI.SorusTensor}
    nursery = unsafe_pointer_to_objref(context)::Nursery
    try
        index, wanted = position + 1, unsafe_load(prototype)
        subject = output_subject(nursery.operation, index)
        T, dims = element_type(wanted.dtype, subject), load_size(wanted.shape, Int(wanted.ndim))
        # A callback must not yield, and allocating a CuArray may.
        array = nursery.leader isa HostStorage ? Array{T}(undef, dims) :
                DeviceArray{T,length(dims)}(undef, dims, nursery.stream)
        nursery.outputs[index].array = array
        return lend!(nursery.loans + position * sizeof(Loan), array, subject)
    catch failure
        nursery.failure = failure
        return C_NULL
    end
end

"Call `submit` with the callback in place, and leave each new output, of the leader's kind, in its `Unsized`."
function with_allocator(submit::Function, call::Ptr{ABI.SorusCall}, nursery::Nursery)::Nothing
    callback = @cfunction(allocate_output, Ptr{ABI.SorusTensor}, (Ptr{Cvoid}, Int32, Ptr{ABI.DLTensor}))
    GC.@preserve nursery with_stack(ABI.SorusAllocator) do allocator
        unsafe_store!(allocator, ABI.SorusAllocator(sizeof(ABI.SorusAllocator), pointer_from_objref(nursery),
                                                    callback, C_NULL, C_NULL))
        unsafe_store!(field(call, :allocator), allocator)
        try
            submit()
        catch
            nursery.failure === nothing ? rethrow() : throw(nursery.failure)
        end
    end
    nursery.leader isa Union{HostStorage,DeviceArray} && return nothing
    for output in nursery.outputs
        output isa Unsized || continue
        staged = output.array
        output.array = similar(nursery.leader, eltype(staged), size(staged))
        transfer!(output.array, staged, nursery.stream)
        free!(staged)
    end
end
