"Every size, offset and constant of `Sorus.ABI`, named as print_layout.c names them."
function declared_layout()::Dict{String,Int}
    layout = Dict{String,Int}()
    for name in names(Sorus.ABI; all=true)
        value = getfield(Sorus.ABI, name)
        if value isa Integer
            layout["$name"] = value
        elseif value isa DataType && !startswith("$name", '#')
            layout["$name"] = sizeof(value)
            for (index, field) in enumerate(fieldnames(value))
                layout["$name.$field.offset"] = fieldoffset(value, index)
                layout["$name.$field.size"] = sizeof(fieldtype(value, index))
            end
        end
    end
    return layout
end

if requires_build()
    lines = readlines(`$(joinpath(BUILD, "bindings", "julia", "test", "print_layout"))`)
    in_c = Dict(name => parse(Int, value) for (name, value) in split.(lines))
    in_julia = declared_layout()
    @test isempty(symdiff(keys(in_c), keys(in_julia)))
    for (name, value) in in_c
        @test (name => get(in_julia, name, nothing)) == (name => value)
    end
end
